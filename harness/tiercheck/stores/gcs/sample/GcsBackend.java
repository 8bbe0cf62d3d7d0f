package tiercheck.sample;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** One bucket of Google Cloud Storage, through the JSON API, with an OAuth access token. */
final class GcsBackend implements Backend {
    private static final String CREDENTIALS = "storage.gcs.credentials.json";
    private static final Pattern TOKEN =
        Pattern.compile("\"access_token\"\\s*:\\s*\"([\\w.~+/=-]+)\"");
    private static final String BINARY = "application/octet-stream";

    private final String objects;
    private final String uploads;
    private final Rest rest;

    GcsBackend(Settings settings) {
        String service = settings.address("storage.gcs.endpoint.url", "http", "https")
            .toString().replaceFirst("/$", "");
        String bucket = "/storage/v1/b/" + Rest.encoded(settings.required("storage.gcs.bucket.name"));
        objects = service + bucket + "/o/";
        uploads = service + "/upload" + bucket + "/o?name=";
        Matcher token = TOKEN.matcher(settings.required(CREDENTIALS));
        if (!token.find()) {
            throw Settings.invalid(CREDENTIALS, "must be JSON with an access_token");
        }
        rest = new Rest(settings.timeout(), Map.of("Authorization", "Bearer " + token.group(1)),
            error -> !error.contains("bucket does not exist"));
    }

    /** A resumable upload that is given up leaves no object, and costs nothing. */
    @Override
    public void write(String key, Path file) throws IOException {
        long sizeBytes = Files.size(file);
        if (sizeBytes <= Rest.PART_BYTES) {
            write(key, Files.readAllBytes(file));
            return;
        }
        String session = rest.call("POST", uploads + Rest.encoded(key) + "&uploadType=resumable",
            key, Map.of("Content-Type", "application/json"), "{}".getBytes(StandardCharsets.UTF_8))
            .getHeaderField("Location");
        if (session == null) {
            throw new Transient("the store began no upload of " + key, null);
        }
        try (InputStream content = Files.newInputStream(file)) {
            for (long start = 0; start < sizeBytes; start += Rest.PART_BYTES) {
                long end = Math.min(start + Rest.PART_BYTES, sizeBytes) - 1;
                String range = "bytes " + start + "-" + end + "/" + sizeBytes;
                var reply = rest.call("PUT", session, key,
                    Map.of("Content-Type", BINARY, "Content-Range", range),
                    content.readNBytes(Rest.PART_BYTES));
                // The store may keep less than it was sent, and says so only in this header.
                boolean isKept = end == sizeBytes - 1 ? reply.getResponseCode() / 100 == 2
                    : ("bytes=0-" + end).equals(reply.getHeaderField("Range"));
                if (!isKept) {
                    throw new Transient("the store kept only a part of " + key, null);
                }
            }
        }
    }

    @Override
    public void write(String key, byte[] content) throws IOException {
        rest.call("POST", uploads + Rest.encoded(key) + "&uploadType=media", key,
            Map.of("Content-Type", BINARY), content);
    }

    @Override
    public byte[] readAll(String key) throws IOException {
        return rest.readAll(url(key) + "?alt=media", key);
    }

    @Override
    public InputStream read(String key, long start, long lengthBytes) throws IOException {
        return rest.read(url(key) + "?alt=media", key, start, lengthBytes);
    }

    @Override
    public void delete(List<String> keys) throws IOException {
        for (String key : keys) {
            rest.delete(url(key), key);
        }
    }

    @Override
    public void close() {}

    private String url(String key) {
        return objects + Rest.encoded(key);
    }
}
