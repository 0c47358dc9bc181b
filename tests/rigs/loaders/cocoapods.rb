# Stands in for `pod install`: evaluates the Podfile as CocoaPods does, and prints the pods and their deployment targets.
require 'json'

Platform = Struct.new(:name, :deployment_target)
AggregateTarget = Struct.new(:platform)
Configuration = Struct.new(:build_settings)
Target = Struct.new(:name, :build_configurations)
Project = Struct.new(:targets)
Installer = Struct.new(:aggregate_targets, :generated_projects)

class Podfile
  def initialize
    @pods = []
  end

  def platform(name, version) = @platform = Platform.new(name, Gem::Version.new(version))
  def use_frameworks! = nil
  def inherit!(_) = nil
  def target(_) = yield
  def pod(*words) = @pods << words
  def post_install(&hook) = @hook = hook

  def install(path)
    instance_eval(File.read(path), path)
    targets = %w[TensorFlowLiteC TensorFlowLiteSwift Other].map do |name|
      Target.new(name, [Configuration.new({ 'IPHONEOS_DEPLOYMENT_TARGET' => '12.0' })])
    end
    @hook.call(Installer.new([AggregateTarget.new(@platform)], [Project.new(targets)]))
    versions = targets.to_h { |each| [each.name, each.build_configurations[0].build_settings.values[0]] }
    { pods: @pods, deployment_targets: versions }
  end
end

puts JSON.generate(Podfile.new.install(ARGV[0]))
