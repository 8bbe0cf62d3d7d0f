package tiercheck.driver;

import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** An exception as data. */
final class Thrown {
    private static final int MAX_CAUSES = 6;
    private static final int MAX_FRAMES = 8;
    private static final int MAX_TRACE_FRAMES = 30;
    private static final int MAX_MESSAGE_CHARACTERS = 64 * 1024;

    private Thrown() {}

    static Map<String, Object> of(Throwable error) {
        if (error instanceof InvocationTargetException && error.getCause() != null) {
            return of(error.getCause());
        }
        List<String> types = new ArrayList<>();
        for (Class<?> type = error.getClass(); type != Object.class; type = type.getSuperclass()) {
            types.add(type.getName());
        }
        List<String> messages = Stream.iterate(error, each -> each != null, Throwable::getCause)
            .limit(MAX_CAUSES).map(Thrown::message).toList();
        List<String> frames =
            Stream.of(error.getStackTrace()).limit(MAX_FRAMES).map(String::valueOf).toList();
        return Map.of("types", types, "messages", messages, "frames", frames,
            "trace", trace(error));
    }

    private static String trace(Throwable error) {
        return Stream.iterate(error, each -> each != null, Throwable::getCause).limit(MAX_CAUSES)
            .map(each -> message(each) + Stream.of(each.getStackTrace())
                .takeWhile(frame -> !frame.getClassName().startsWith("tiercheck.driver."))
                .limit(MAX_TRACE_FRAMES).map(frame -> "\n    at " + frame)
                .collect(Collectors.joining()))
            .collect(Collectors.joining("\nCaused by: "));
    }

    /** Whole or not at all: half of a secret could not be scrubbed. */
    private static String message(Throwable error) {
        String text = String.valueOf(error.getMessage());
        boolean isShown = error.getMessage() != null && text.length() <= MAX_MESSAGE_CHARACTERS;
        return error.getClass().getSimpleName() + (isShown ? ": " + text : "");
    }
}
