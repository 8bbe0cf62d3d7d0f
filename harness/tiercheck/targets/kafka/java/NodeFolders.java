package tiercheck.tap;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import java.util.stream.Stream;

/** The folders of a KRaft node, which must be formatted before its first start. */
final class NodeFolders {
    private NodeFolders() {}

    /** The storage tool would find this out too, but a restart is faster without loading it. */
    static boolean areFormatted(Properties settings) {
        String logFolders = settings.getProperty("log.dirs", "");
        String folders = logFolders + "," + settings.getProperty("metadata.log.dir", logFolders);
        return Stream.of(folders.split(",", -1))
            .allMatch(folder -> Files.exists(Path.of(folder.trim(), "meta.properties")));
    }

    /** The storage tool's arguments. */
    static String[] formatCommand(String propertiesFile, String clusterId) {
        return new String[] {
            "format", "--ignore-formatted", "--cluster-id=" + clusterId, "-c", propertiesFile
        };
    }
}
