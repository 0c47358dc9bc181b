// Runs the model that a litepick manifest.json in the app's bundle describes.
//
//     let folder = Bundle.main.url(forResource: "digits", withExtension: nil)!
//     let model = try LitepickModel(folder: folder)  // this blocks, so keep it off the main thread
//     print(model.step.delegate, model.skipped)
//     let scores = try model.run(floats: ["image": pixels])["scores"]
//     let best = try model.classify(cgImage).first  // if the manifest describes a picture and has labels
//     if !model.tuned { try LitepickModel.tune(folder: folder) }  // optional: later loads then use the fastest step
//
// A step is one way to run the model: a file, a delegate and the delegate's options. The manifest lists a chain of
// steps, which a load tries in order. It may also list trials, which are steps that are used only if `tune` finds them
// faster.
//
// litepick writes this file, and it is the same for every model.

import CoreGraphics
import CoreVideo
import Foundation
import ImageIO
import VideoToolbox

// Top-level types have the prefix Litepick, because even a private type clashes with an app's type of the same name.

// New Xcode projects put every type on the main actor, unless it conforms to a nonisolated protocol that refines
// `Sendable`. So this file's types conform to `AnyThread`. Marking each type `nonisolated` would have the same effect,
// but compilers before Swift 6.1 do not accept that.
#if compiler(>=6.1)
    nonisolated private protocol AnyThread: Sendable {}
#else
    private protocol AnyThread: Sendable {}
#endif

/// Runs the model with the first step of the chain that works on this device. Any thread may call it. The runtime is
/// closed when this object is released.
public final class LitepickModel: AnyThread, @unchecked Sendable {
    public struct Step: AnyThread {
        public let delegate: String
        public let artifact: String
        public let options: [String: Value]
        fileprivate let requires: [String: Value]
    }

    public struct Label: AnyThread {
        public let name: String
        public let index: Int
        /// The model's own output for this class, which need not be a probability.
        public let score: Float
    }

    public struct Skipped: AnyThread {
        public let delegate: String
        public let reason: String
    }

    public struct Failure: LocalizedError, CustomStringConvertible {
        public let description: String
        public var skipped: [Skipped] = []
        public var errorDescription: String? { description }
    }

    /// A real value is `scale * (quantized - zero_point)`.
    public struct Tensor: AnyThread, Decodable {
        public struct Quantization: AnyThread, Decodable {
            public let scale: Double
            public let zero_point: Double
        }

        public let name: String
        public let shape: [Int]
        public let dtype: String
        public let quantization: Quantization?
        fileprivate var feature: LitepickFeature?
    }

    public let step: Step
    /// The steps that come before `step` in the chain, each with the reason why it was not used.
    public let skipped: [Skipped]
    /// The name of the manifest's device class that this device matches, or nil if it matches none.
    public let deviceClass: String?
    public let labels: [String]?
    /// True if there is no need to call `tune` again for this model, OS build and app version.
    public let tuned: Bool
    public var inputs: [Tensor] { engine.artifact.inputs }
    public var outputs: [Tensor] { engine.artifact.outputs }

    private let model: LitepickManifest.Model
    private let engine: LitepickEngine
    private let running = NSLock()
    // Only one load runs at a time. Otherwise loads would mistake each other's attempts for crashes.
    private static let loading = NSLock()

    /// Loads the model from `folder`, which holds manifest.json. The call blocks, so do not make it on the main thread.
    /// Only tests need to pass `device` and `storage`.
    public init(folder: URL, device: Device = .current, storage: Storage = .standard) throws {
        let shipped = try LitepickShipped(folder: folder, device: device, storage: storage)
        let tuning = LitepickTuningState.read(shipped)
        Self.loading.lock()
        defer { Self.loading.unlock() }
        (step, engine, skipped) = try shipped.firstThatWorks(of: tuning.chain(of: shipped))
        (deviceClass, tuned) = (shipped.deviceClass, tuning.isDone)
        (model, labels) = (shipped.manifest.model, shipped.manifest.model.labels)
    }

    /// Times the chain and the trials on this device. If one step is clearly faster, later loads use it.
    ///
    /// The call blocks for at most `seconds`, plus the time to finish a start or an inference that is under way. It
    /// ends early when `cancelled` returns true. It sends nothing anywhere, and returns a record of the timings as
    /// JSON.
    @discardableResult
    public static func tune(
        folder: URL, seconds: Double = 30, device: Device = .current, storage: Storage = .standard,
        cancelled: () -> Bool = { false }
    ) throws -> String {
        let shipped = try LitepickShipped(folder: folder, device: device, storage: storage)
        return try withoutActuallyEscaping(cancelled) { try LitepickTuner(shipped, seconds, $0).tune() }
    }

    /// Takes the raw bytes of the inputs by name, and returns the raw bytes of the outputs by name.
    public func run(_ inputs: [String: Data]) throws -> [String: Data] {
        running.lock()
        defer { running.unlock() }
        return try engine.run(inputs)
    }

    /// Takes the inputs by name and returns the outputs by name, each as a flat array of real values. The values are
    /// converted to and from the types that the model file uses.
    public func run(floats inputs: [String: [Float]]) throws -> [String: [Float]] {
        running.lock()
        defer { running.unlock() }
        return try engine.run(floats: inputs)
    }

    /// Turns a picture into the inputs for `run(floats:)`. The picture is turned upright, and then gets the size,
    /// channel order and value range that the samples had.
    public func prepare(_ picture: CGImage, orientation: CGImagePropertyOrientation = .up) throws -> [String: [Float]] {
        guard model.inputs.count == 1, let image = model.inputs[0].image else {
            throw failure("The manifest does not say how a picture becomes an input. Set samples.range and samples.image.")
        }
        return [model.inputs[0].name: try image.values(of: LitepickPixels(picture, orientation))]
    }

    public func prepare(_ frame: CVPixelBuffer, orientation: CGImagePropertyOrientation = .up) throws -> [String: [Float]] {
        var picture: CGImage?
        let status = VTCreateCGImageFromCVPixelBuffer(frame, options: nil, imageOut: &picture)
        guard let picture else { throw failure("VideoToolbox cannot read this pixel buffer: error \(status).") }
        return try prepare(picture, orientation: orientation)
    }

    /// Returns a classifier's `top` likeliest classes for a picture, best first.
    public func classify(_ picture: CGImage, orientation: CGImagePropertyOrientation = .up, top: Int = 5) throws -> [Label] {
        try topLabels(run(floats: prepare(picture, orientation: orientation)), top: top)
    }

    public func classify(_ frame: CVPixelBuffer, orientation: CGImagePropertyOrientation = .up, top: Int = 5) throws -> [Label] {
        try topLabels(run(floats: prepare(frame, orientation: orientation)), top: top)
    }

    /// Returns the `top` likeliest classes in the outputs of `run(floats:)`, best first.
    public func topLabels(_ outputs: [String: [Float]], top: Int = 5) throws -> [Label] {
        guard let labels, let classifier = model.classifier, let values = outputs[classifier.output] else {
            throw failure("No output has one score per label. Set model.labels.")
        }
        let otherClass = ["one_probability": [1 - values[0]], "one_logit": [-values[0]]][classifier.scores] ?? []
        let all = zip(labels, otherClass + values).enumerated().map { Label(name: $1.0, index: $0, score: $1.1) }
        return Array(all.sorted { ($1.score, $0.index) < ($0.score, $1.index) }.prefix(max(top, 0)))
    }
}

nonisolated private func failure(_ description: String) -> LitepickModel.Failure { .init(description: description) }
