import groovy.json.JsonOutput
import org.gradle.api.Plugin
import org.gradle.api.Project

/**
 * Stands in for the Android Gradle plugin, with the names and the order of callbacks that its API documents.
 * The task `describe` runs the tasks that generate sources, and writes what the build would hold to build/android.json.
 */
abstract class AndroidPlugin implements Plugin<Project> {
    void apply(Project project) {
        def configurations = project.configurations
        configurations.create('compileOnly')
        configurations.create('runtime').extendsFrom(configurations.create('implementation'))
        def android = project.extensions.create('android', Android)
        android.sourceSets = project.container(SourceSet)
        android.sourceSets.create('main').manifest.srcFile = project.file('src/main/AndroidManifest.xml')
        android.buildTypes = project.container(BuildType)
        android.buildTypes.create('release')
        android.signingConfigs = project.container(SigningConfig)
        android.signingConfigs.create('debug')
        def components = project.extensions.create('androidComponents', Components)

        project.afterEvaluate {
            components.finalizers.each { it(android) }
            def sources = new Sources(project: project)
            def variant = new Variant(runtimeConfiguration: configurations.runtime, sources: sources)
            components.callbacks.each { it(variant) }
            def release = android.buildTypes.getByName('release')
            String description = JsonOutput.toJson(
                kotlin: android.sourceSets.getByName('main').kotlin.folders*.path,
                noCompress: android.androidResources.noCompress,
                rules: android.defaultConfig.rules*.path,
                consumerRules: android.defaultConfig.consumerRules*.path,
                jniLibs: android.packaging.jniLibs,
                tested: [android.testBuildType, release.minifyEnabled, release.signingConfig?.name],
                assets: sources.assetFolders*.path,
                manifests: sources.manifestFiles*.path,
                compileOnly: configurations.compileOnly.dependencies*.name,
                packaged: configurations.runtime.incoming.resolutionResult.allComponents.tail()*.moduleVersion*.name,
            )
            File file = project.file('build/android.json')
            project.tasks.register('describe') { task ->
                task.dependsOn(sources.tasks)
                task.doLast { file.text = description }
            }
        }
    }
}

class ApplicationPlugin extends AndroidPlugin {}

class LibraryPlugin extends AndroidPlugin {}

class Android {
    def sourceSets, buildTypes, signingConfigs
    String testBuildType = 'debug'
    final Set<String> assetPacks = []
    final def androidResources = new AndroidResources()
    final def defaultConfig = new DefaultConfig()
    final def packaging = new Packaging()
}

class AndroidResources { final Collection<String> noCompress = [] }

class Packaging { final def jniLibs = new JniLibs() }

class JniLibs {
    boolean useLegacyPackaging
    final Set<String> excludes = []
}

class DefaultConfig {
    final List<File> rules = [], consumerRules = []

    void proguardFile(File file) { rules << file }
    void consumerProguardFile(File file) { consumerRules << file }
}

class SourceSet {
    final String name
    final def kotlin = new SourceFolders()
    final def manifest = new SourceFile()

    SourceSet(String name) { this.name = name }
}

class SourceFolders {
    final List<File> folders = []

    void srcDir(File folder) { folders << folder }
}

class SourceFile { File srcFile }

class BuildType {
    final String name
    boolean minifyEnabled = true, shrinkResources = true
    SigningConfig signingConfig

    BuildType(String name) { this.name = name }
}

class SigningConfig {
    final String name

    SigningConfig(String name) { this.name = name }
}

class Components {
    final List<Closure> finalizers = [], callbacks = []

    def selector() { this }
    def all() { this }
    void finalizeDsl(Closure callback) { finalizers << callback }
    void onVariants(selector, Closure callback) { callbacks << callback }
}

class Variant {
    final String name = 'release'
    def runtimeConfiguration, sources
}

class Sources {
    Project project
    final List tasks = []
    final List<File> assetFolders = [], manifestFiles = []

    def getAssets() { this }
    def getManifests() { this }
    void addGeneratedSourceDirectory(task, Closure output) { assetFolders << wire(task, output, task.name) }
    void addGeneratedManifestFile(task, Closure output) { manifestFiles << wire(task, output, "${task.name}.xml") }
    void addStaticManifestFile(String path) { manifestFiles << project.file(path) }

    /** Like the real plugin, this chooses where a task writes its output. */
    private File wire(task, Closure output, name) {
        File place = project.file("build/generated/$name")
        task.configure { output(it).set(place) }
        tasks << task
        return place
    }
}
