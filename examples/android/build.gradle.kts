plugins {
    // This version of the plugin also compiles Kotlin. It needs Gradle 9.1 or later.
    id("com.android.application") version "9.0.0"
}

// model/ is a copy of dist/android, whose manifest names what the app needs.
val bundled: Any? = groovy.json.JsonSlurper().parse(file("model/manifest.json"))
val needs = listOf("platforms", "android", "app").fold(bundled) { json, key -> (json as Map<*, *>)[key] } as Map<*, *>

android {
    namespace = "com.example.litepick"
    compileSdk = 36
    defaultConfig {
        minSdk = (needs["min_os"] as String).toInt()
        targetSdk = 36
        testInstrumentationRunner = "androidx.test.runner.AndroidJUnitRunner"
    }
    sourceSets.named("main") {
        kotlin.directories += "model"
        assets.directories += "model"
    }
    androidResources {
        noCompress += "tflite"
        ignoreAssetsPatterns += "*.kt"
    }
    // An NPU's libraries are opened by path, so they must be unpacked from the APK.
    packaging.jniLibs.useLegacyPackaging = true
    // The test measures the release build, because a debuggable app runs its Kotlin more slowly.
    testBuildType = "release"
    buildTypes.named("release") { signingConfig = signingConfigs.getByName("debug") }
}

dependencies {
    // Libraries marked compile_only are packaged too, so that the measuring test can try their delegates.
    for (library in (needs["libraries"] as List<*>).map { it as Map<*, *> }) {
        implementation("${library["name"]}:${library["version"]}")
    }
    androidTestImplementation("androidx.test:runner:1.6.2")
    androidTestImplementation("junit:junit:4.13.2")
}
