package tiercheck.sample;

import java.io.IOException;
import java.io.InputStream;
import java.io.InterruptedIOException;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Map;
import java.util.function.Predicate;

/**
 * Requests to a store's REST API, each made once. No message quotes a URL, which may hold a token.
 *
 * @param headers those of every request
 * @param meansNoObject tells by the body of a 404 that the object is absent, and not its container
 */
record Rest(Duration timeout, Map<String, String> headers, Predicate<String> meansNoObject) {
    /** A larger object is written in parts, each of which is held in memory. */
    static final int PART_BYTES = 8 * 1024 * 1024;

    private static final int MAX_ERROR_BYTES = 4096;
    private static final int RESUME_INCOMPLETE = 308;

    static String encoded(String text) {
        return URLEncoder.encode(text, StandardCharsets.UTF_8).replace("+", "%20");
    }

    /** Makes a request whose reply matters only for its status and its headers. */
    HttpURLConnection call(
            String method, String url, String key, Map<String, String> more, byte[] body)
            throws IOException {
        HttpURLConnection reply = send(method, url, key, more, body);
        try (InputStream rest = reply.getInputStream()) {
            rest.transferTo(OutputStream.nullOutputStream());
        } catch (IOException error) {
            throw new Backend.Transient("the reply about " + key + " was cut short", error);
        }
        return reply;
    }

    byte[] readAll(String url, String key) throws IOException {
        HttpURLConnection reply = send("GET", url, key, Map.of(), null);
        if (reply.getContentLengthLong() < 0) {
            reply.disconnect();
            throw new IOException("the store did not tell the size of " + key);
        }
        try (InputStream body =
                new ExactStream(reply.getInputStream(), key, reply.getContentLengthLong())) {
            return body.readAllBytes();
        }
    }

    InputStream read(String url, String key, long start, long lengthBytes) throws IOException {
        String range = start + "-" + (start + lengthBytes - 1);
        HttpURLConnection reply = send("GET", url, key, Map.of("Range", "bytes=" + range), null);
        // A truncated object gives a shorter range, and a store that ignores ranges gives none.
        String given = reply.getHeaderField("Content-Range");
        if (given == null || !given.startsWith("bytes " + range + "/")) {
            reply.disconnect();
            throw new IOException("asked for bytes " + range + " of " + key + ", got " + given);
        }
        return new ExactStream(reply.getInputStream(), key, lengthBytes);
    }

    void delete(String url, String key) throws IOException {
        try {
            call("DELETE", url, key, Map.of(), null);
        } catch (Backend.Absent gone) {
            // That is what was asked for.
        }
    }

    private HttpURLConnection send(
            String method, String url, String key, Map<String, String> more, byte[] body)
            throws IOException {
        HttpURLConnection request =
            (HttpURLConnection) URI.create(url).toURL().openConnection(Proxy.NO_PROXY);
        request.setRequestMethod(method);
        request.setInstanceFollowRedirects(false);
        request.setConnectTimeout((int) timeout.toMillis());
        request.setReadTimeout((int) timeout.toMillis());
        headers.forEach(request::setRequestProperty);
        more.forEach(request::setRequestProperty);
        String failed = "cannot " + method + " " + key + ": ";
        int status;
        String problem = "";
        try {
            if (body != null) {
                write(request, body);
            }
            status = request.getResponseCode();
            try (InputStream error = request.getErrorStream()) {
                if (error != null) {
                    problem = new String(error.readNBytes(MAX_ERROR_BYTES), StandardCharsets.UTF_8);
                }
            }
        } catch (IOException | RuntimeException error) {
            request.disconnect();
            throw new Backend.Transient(failed + error.getClass().getSimpleName(), error);
        }
        if (Thread.currentThread().isInterrupted()) {
            request.disconnect();
            throw new InterruptedIOException(failed + "the thread was interrupted");
        }
        if (status / 100 == 2 || status == RESUME_INCOMPLETE) {
            return request;
        }
        if (status == 404 && meansNoObject.test(problem)) {
            throw new Backend.Absent(key);
        }
        throw status >= 500 || status == 408 || status == 429
            ? new Backend.Transient(failed + status, null) : new IOException(failed + status);
    }

    /** A socket's timeout covers only reads, so a thread ends a write that stands still. */
    private void write(HttpURLConnection request, byte[] body) throws IOException {
        request.setDoOutput(true);
        request.setFixedLengthStreamingMode(body.length);
        Thread watcher = new Thread(() -> {
            try {
                Thread.sleep(timeout.toMillis());
                request.disconnect();
            } catch (InterruptedException ignored) {
                // The write has ended.
            }
        }, "sample-plugin-stall-guard");
        watcher.setDaemon(true);
        watcher.start();
        try (OutputStream out = request.getOutputStream()) {
            out.write(body);
        } finally {
            watcher.interrupt();
        }
    }
}
