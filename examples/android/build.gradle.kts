plugins {
    // This version of the plugin also compiles Kotlin. It needs Gradle 9.3.1 or later.
    id("com.android.application") version "9.1.0"
    // LiteRT 2.3 was compiled with Kotlin 2.4, which the Android plugin's own Kotlin compiler is too old to read.
    id("org.jetbrains.kotlin.android") version "2.4.0" apply false
}

// model/ is a copy of dist/android.
apply(from = "model/litepick.gradle")

android {
    namespace = "com.example.litepick"
    compileSdk = 36
    defaultConfig {
        minSdk = 24 // LiteRT 2 needs this level. LiteRT 1 runs from level 21.
        targetSdk = 36
        testInstrumentationRunner = "androidx.test.runner.AndroidJUnitRunner"
    }
    // The test measures the release build, because a debuggable app runs its Kotlin more slowly.
    testBuildType = "release"
    buildTypes.named("release") { signingConfig = signingConfigs.getByName("debug") }
}

dependencies {
    androidTestImplementation("androidx.test:runner:1.6.2")
    androidTestImplementation("junit:junit:4.13.2")
}
