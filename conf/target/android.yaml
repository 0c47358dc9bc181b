# An Android phone on a cable. Copy this file for each further phone.
runner: adb
serial: null  # as `adb devices` lists it; null uses ANDROID_SERIAL, or the only phone attached
benchmark_model: null  # the path of a build for the phone; null downloads the official one
optional: false  # true skips the phone when it is absent, and tries again on the next run
