# Launches the measuring test once on Firebase Test Lab. Use it as the `command` of litepick's app runner.
#
#     sh test-lab.sh BUCKET model=MODEL,version=API
set -eu
cd "$(dirname "$0")"
gradle -PlitepickMeasure assembleRelease assembleReleaseAndroidTest

status=0
gcloud firebase test android run --type=instrumentation \
    --app=build/outputs/apk/release/sample-release.apk \
    --test=build/outputs/apk/androidTest/release/sample-release-androidTest.apk \
    --test-targets="class litepick.LitepickMeasureTest" \
    --device="$2" --timeout=45m --no-record-video --no-performance-metrics \
    --directories-to-pull=/sdcard/Android/media/com.example.litepick \
    --results-bucket="$1" --results-dir="$LITEPICK_LAUNCH" || status=$?

# The result is fetched even after a crash, because it shows which candidate crashed.
# The exit status tells litepick that there was a crash.
gcloud storage cp "gs://$1/$LITEPICK_LAUNCH/**/litepick-result.txt" "$LITEPICK_RESULTS"
exit "$status"
