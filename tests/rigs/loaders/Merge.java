import com.android.manifmerger.ManifestMerger2;
import com.android.manifmerger.MergingReport;
import com.android.utils.StdLogger;
import java.io.File;

/** Prints an app's merged manifest, as the Android Gradle plugin makes it: `Merge MAIN OVERLAY... -- LIBRARY...`. */
public class Merge {
  public static void main(String[] files) throws Exception {
    ManifestMerger2.Invoker<?> merger = ManifestMerger2.newMerger(
        new File(files[0]), new StdLogger(StdLogger.Level.ERROR), ManifestMerger2.MergeType.APPLICATION);
    merger.withFeatures(ManifestMerger2.Invoker.Feature.REMOVE_TOOLS_DECLARATIONS);
    int next = 1;
    while (!files[next].equals("--")) merger.addFlavorAndBuildTypeManifest(new File(files[next++]));
    while (++next < files.length) merger.addLibraryManifest(new File(files[next]));
    MergingReport report = merger.merge();
    if (report.getResult().isError()) throw new AssertionError(report.getLoggingRecords());
    System.out.print(report.getMergedDocument(MergingReport.MergedManifestKind.MERGED));
  }
}
