# Helpers for a Podfile, which loads them with `require_relative 'model/litepick'`.
require 'json'

# Declares the pods that the model needs. Call it inside the app's target. With several models, name each one's folder.
# `also` adds further subspecs of TensorFlowLiteSwift, so that litepick's `app` runner can try their delegates.
def litepick_pods(*folders, also: [])
  folders = [__dir__] if folders.empty?
  versions = {}
  folders.each do |folder|
    manifest = JSON.parse(File.read(File.join(folder, 'manifest.json'), encoding: 'bom|utf-8'))
    manifest.dig('platforms', 'ios', 'app', 'libraries').each { |library| versions[library['name']] = library['version'] }
  end
  also.each { |subspec| versions["TensorFlowLiteSwift/#{subspec}"] = versions['TensorFlowLiteSwift'] }
  versions.each { |name, version| pod name, version }
end

# Builds TensorFlow Lite's pods for the same iOS version as the app. Call it from the Podfile's `post_install`.
# The pods declare iOS 12, and Xcode 27 refuses a deployment target under 15.
def litepick_post_install(installer)
  oldest = installer.aggregate_targets.map(&:platform).select { |platform| platform.name == :ios }
                    .map(&:deployment_target).min
  installer.generated_projects.flat_map(&:targets).each do |target|
    next unless target.name.start_with?('TensorFlowLite')

    target.build_configurations.each { |build| build.build_settings['IPHONEOS_DEPLOYMENT_TARGET'] = oldest.to_s }
  end
end
