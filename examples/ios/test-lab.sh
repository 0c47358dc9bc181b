# Launches the measuring test once on Firebase Test Lab. Use it as the `command` of litepick's app runner.
#
#     sh test-lab.sh BUCKET model=MODEL,version=IOS TEAM
set -eu
cd "$(dirname "$0")"
xcodebuild build-for-testing -workspace Sample.xcworkspace -scheme Sample -sdk iphoneos -derivedDataPath build \
    -allowProvisioningUpdates DEVELOPMENT_TEAM="$3" ENABLE_TESTABILITY=YES
rm -f build/tests.zip
(cd build/Build/Products && zip -qr ../../tests.zip Release-iphoneos ./*.xctestrun)

status=0
# For iOS, only gcloud's beta command has --directories-to-pull.
gcloud beta firebase test ios run --type=xctest --test=build/tests.zip \
    --device="$2" --timeout=45m --no-record-video \
    --directories-to-pull="com.example.litepick$3:/Documents/litepick" \
    --results-bucket="$1" --results-dir="$LITEPICK_LAUNCH" || status=$?

# The result is fetched even after a crash, because it shows which candidate crashed.
# The exit status tells litepick that there was a crash.
gcloud storage cp "gs://$1/$LITEPICK_LAUNCH/**/litepick-result.txt" "$LITEPICK_RESULTS"
exit "$status"
