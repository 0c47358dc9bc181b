package android.system;

import java.io.FileDescriptor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.IdentityHashMap;
import java.util.Map;

/** Java has no dup2. The link `stderr` stands for descriptor 2, and the played runtime logs to wherever it points. */
public final class Os {
  private static final Map<FileDescriptor, Path> OPEN = new IdentityHashMap<>();

  public static FileDescriptor dup(FileDescriptor original) { return keep(Path.of("/dev/null")); }

  public static FileDescriptor open(String path, int flags, int mode) throws IOException {
    return keep(Files.write(Path.of(path), new byte[0]));
  }

  public static FileDescriptor dup2(FileDescriptor source, int number) throws IOException {
    if (number != 2) throw new AssertionError(number);
    Files.deleteIfExists(Path.of("stderr"));
    Files.createSymbolicLink(Path.of("stderr"), OPEN.get(source));
    return FileDescriptor.err;
  }

  public static void symlink(String target, String link) throws IOException {
    Files.createSymbolicLink(Path.of(link), Path.of(target));
  }

  public static void close(FileDescriptor descriptor) { OPEN.remove(descriptor).toString(); }

  private static FileDescriptor keep(Path path) {
    FileDescriptor descriptor = new FileDescriptor();
    OPEN.put(descriptor, path);
    return descriptor;
  }
}
