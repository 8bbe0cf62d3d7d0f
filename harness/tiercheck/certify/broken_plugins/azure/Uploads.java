package tiercheck.broken;

import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.util.Optional;
import org.apache.kafka.server.log.remote.storage.LogSegmentData;
import org.apache.kafka.server.log.remote.storage.RemoteLogSegmentMetadata;
import org.apache.kafka.server.log.remote.storage.RemoteLogSegmentMetadata.CustomMetadata;
import org.apache.kafka.server.log.remote.storage.RemoteStorageException;

/** Slips that need Azure's API itself. */
public final class Uploads {
    private Uploads() {}

    public static final class UploadLeftOpen extends Delegating {
        private static final int LARGE_BYTES = 8 * 1024 * 1024;

        @Override
        public Optional<CustomMetadata> copyLogSegmentData(
                RemoteLogSegmentMetadata segment, LogSegmentData data)
                throws RemoteStorageException {
            if (segment.segmentSizeInBytes() <= LARGE_BYTES) {
                return super.copyLogSegmentData(segment, data);
            }
            String staging = "%s/%s/%s?%s".formatted(
                setting("storage.azure.endpoint.url"), setting("storage.azure.container.name"),
                segment.remoteLogSegmentId().id(), setting("storage.azure.sas.token"));
            request("PUT", staging + "&comp=block&blockid=AAAA");
            Optional<CustomMetadata> custom = super.copyLogSegmentData(segment, data);
            request("DELETE", staging);
            return custom;
        }

        private static void request(String method, String url) throws RemoteStorageException {
            io(() -> {
                var request =
                    (HttpURLConnection) URI.create(url).toURL().openConnection(Proxy.NO_PROXY);
                request.setRequestMethod(method);
                if (method.equals("PUT")) {
                    request.setDoOutput(true);
                    try (OutputStream body = request.getOutputStream()) {
                        body.write(0);
                    }
                }
                return request.getResponseCode();
            });
        }
    }
}
