package tiercheck.sample;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.List;
import java.util.Map;

/** One container of Azure Blob Storage, with a shared access signature. */
final class AzureBackend implements Backend {
    private static final Map<String, String> BINARY =
        Map.of("Content-Type", "application/octet-stream");

    private final String container;
    private final String token;
    private final Rest rest;

    AzureBackend(Settings settings) {
        String account = settings.address("storage.azure.endpoint.url", "http", "https").toString();
        container = account.replaceFirst("/$", "") + "/"
            + Rest.encoded(settings.required("storage.azure.container.name"));
        token = settings.required("storage.azure.sas.token").replaceFirst("^\\?", "");
        if (!token.matches("[\\w%&=:.,+/~-]+")) {
            throw Settings.invalid("storage.azure.sas.token", "must be the query of a URL");
        }
        rest = new Rest(settings.timeout(), Map.of("x-ms-version", "2020-10-02"),
            error -> error.contains("<Code>BlobNotFound</Code>"));
    }

    /** No reader sees a block before the list of them all is committed. */
    @Override
    public void write(String key, Path file) throws IOException {
        if (Files.size(file) <= Rest.PART_BYTES) {
            write(key, Files.readAllBytes(file));
            return;
        }
        StringBuilder list = new StringBuilder("<?xml version='1.0' encoding='utf-8'?><BlockList>");
        try (InputStream content = Files.newInputStream(file)) {
            int number = 0;
            for (byte[] block; (block = content.readNBytes(Rest.PART_BYTES)).length > 0; ) {
                String id = Base64.getEncoder()
                    .encodeToString("%06d".formatted(number++).getBytes(StandardCharsets.UTF_8));
                rest.call("PUT", url(key) + "&comp=block&blockid=" + id, key, BINARY, block);
                list.append("<Latest>").append(id).append("</Latest>");
            }
        }
        byte[] blocks = (list + "</BlockList>").getBytes(StandardCharsets.UTF_8);
        rest.call("PUT", url(key) + "&comp=blocklist", key, BINARY, blocks);
    }

    @Override
    public void write(String key, byte[] content) throws IOException {
        Map<String, String> headers =
            Map.of("Content-Type", "application/octet-stream", "x-ms-blob-type", "BlockBlob");
        rest.call("PUT", url(key), key, headers, content);
    }

    @Override
    public byte[] readAll(String key) throws IOException {
        return rest.readAll(url(key), key);
    }

    @Override
    public InputStream read(String key, long start, long lengthBytes) throws IOException {
        return rest.read(url(key), key, start, lengthBytes);
    }

    /** Deleting a blob also drops the blocks that a failed write has left uncommitted. */
    @Override
    public void delete(List<String> keys) throws IOException {
        for (String key : keys) {
            rest.delete(url(key), key);
        }
    }

    @Override
    public void close() {}

    private String url(String key) {
        return container + "/" + Rest.encoded(key).replace("%2F", "/") + "?" + token;
    }
}
