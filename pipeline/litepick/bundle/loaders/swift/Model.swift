// Runs the model that a litepick manifest.json in the app's bundle describes.
//
//     let folder = Bundle.main.url(forResource: "digits", withExtension: nil)!
//     let model = try LitepickModel(folder: folder)  // this blocks, so keep it off the main thread
//     print(model.step.delegate, model.skipped)
//     let scores = try model.run(floats: ["image": pixels])["scores"]
//     let best = try model.classify(cgImage).first  // if the manifest describes a picture and has labels
//     if !model.tuned { try LitepickModel.tune(folder: folder) }  // optional: later loads then use the fastest step
//
// `classify` and `embed` also take a text or sound, `detect` finds boxes in a picture, and `generate` writes a text, if
// the manifest describes such a model.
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

    public struct Detection: AnyThread {
        /// The class's label, or `index` as text if it has none.
        public let name: String
        /// The class's position in the labels.
        public let index: Int
        public let score: Float
        /// The box in pixels of the upright picture, whose origin is its top left corner.
        public let box: CGRect
    }

    /// Turns a text into its ids. It must add no special tokens, and must neither pad nor cut the ids.
    public typealias Tokenizer = @Sendable (String) throws -> [Int]

    /// Turns ids into a text. It must skip the special tokens, and must not clean up spaces.
    public typealias Detokenizer = @Sendable ([Int]) throws -> String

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

    public var step: Step { engine.step }
    /// The step that writes a generator's tokens, which is `step` unless that is an accelerator. Nil for other models.
    public var decodeStep: Step? { model.generation == nil ? nil : engine.decoder.step }
    /// The steps that come before `step` in the chain, each with the reason why it was not used.
    public let skipped: [Skipped]
    /// The name of the manifest's device class that this device matches, or nil if it matches none.
    public let deviceClass: String?
    public let labels: [String]?
    /// True if there is no need to call `tune` again for this model, OS build and app version.
    public let tuned: Bool
    public var inputs: [Tensor] { engine.first.inputs }
    public var outputs: [Tensor] { engine.first.outputs }

    private let model: LitepickManifest.Model
    private let preparer: LitepickPreparer
    private let engine: LitepickEngine
    private let detokenizer: Detokenizer?
    // `generate` holds the lock for a whole text, and its callbacks may call the model.
    private let running = NSRecursiveLock()
    private var isGenerating = false
    // Only one load runs at a time. Otherwise loads would mistake each other's attempts for crashes.
    private static let loading = NSLock()

    /// Loads the model from `folder`, which holds manifest.json. The call blocks, so do not make it on the main thread.
    ///
    /// A model that takes text needs a `tokenizer`, and one that writes text needs a `detokenizer`. The load fails if
    /// either gets one of the manifest's test sentences wrong. Only tests need to pass `device` and `storage`.
    public init(
        folder: URL, tokenizer: Tokenizer? = nil, detokenizer: Detokenizer? = nil, device: Device = .current,
        storage: Storage = .standard
    ) throws {
        let shipped = try LitepickShipped(folder: folder, device: device, storage: storage)
        preparer = try LitepickPreparer(shipped.manifest.model, tokenizer)
        if let detokenizer { try shipped.manifest.model.generation?.check(detokenizer) }
        self.detokenizer = detokenizer
        let tuning = LitepickTuningState.read(shipped)
        Self.loading.lock()
        defer { Self.loading.unlock() }
        (engine, skipped) = try shipped.start(chain: tuning.chain(of: shipped))
        (deviceClass, tuned) = (shipped.deviceClass, tuning.isDone)
        (model, labels) = (shipped.manifest.model, shipped.manifest.model.labels)
    }

    /// Returns the location of the bundle's tokenizer.json, from which a library can make the `Tokenizer` and the
    /// `Detokenizer`.
    public static func tokenizerFile(folder: URL) throws -> URL {
        let (manifest, _) = try LitepickManifest.read(folder.appendingPathComponent("manifest.json"))
        guard let path = manifest.model.text?.tokenizer ?? manifest.model.generation?.tokenizer else {
            throw failure("The model takes no text, so it has no tokenizer.")
        }
        return folder.appendingPathComponent(path)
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
        return try engine.runShortest(inputs)
    }

    /// Takes the inputs by name and returns the outputs by name, each as a flat array of real values. The values are
    /// converted to and from the types that the model file uses. A text model's inputs have its full length, and the
    /// shortest signature with room for the text is run, here and for raw bytes.
    public func run(floats inputs: [String: [Float]]) throws -> [String: [Float]] {
        running.lock()
        defer { running.unlock() }
        return try engine.runShortest(floats: inputs)
    }

    /// Turns a picture into the inputs for `run(floats:)`. The picture is turned upright, and then gets the size,
    /// channel order and value range that the samples had.
    public func prepare(_ picture: CGImage, orientation: CGImagePropertyOrientation = .up) throws -> [String: [Float]] {
        try preparer.inputs(from: LitepickPixels(picture, orientation)).inputs
    }

    public func prepare(_ frame: CVPixelBuffer, orientation: CGImagePropertyOrientation = .up) throws -> [String: [Float]] {
        try prepare(pictureInFrame(frame), orientation: orientation)
    }

    /// Turns a text, or a pair of texts, into the inputs for `run(floats:)`. A text that is too long is cut, unless it
    /// is a generator's prompt, which is refused.
    public func prepare(_ text: String, _ secondText: String? = nil) throws -> [String: [Float]] {
        try preparer.inputs(from: [text, secondText].compactMap { $0 })
    }

    /// Turns sound into the inputs for `run(floats:)`. The samples go from -1 to 1, and each channel has `rate` of them
    /// per second. Several channels must be interleaved.
    public func prepare(_ samples: [Float], rate: Int, channels: Int = 1) throws -> [String: [Float]] {
        try preparer.inputs(from: samples, rate: rate, channels: channels)
    }

    public func prepare(_ samples: [Int16], rate: Int, channels: Int = 1) throws -> [String: [Float]] {
        try prepare(LitepickManifest.Sound.floats(samples), rate: rate, channels: channels)
    }

    /// Returns a classifier's `top` likeliest classes, best first. `prepare` describes the other arguments.
    public func classify(_ picture: CGImage, orientation: CGImagePropertyOrientation = .up, top: Int = 5) throws -> [Label] {
        try topLabels(run(floats: prepare(picture, orientation: orientation)), top: top)
    }

    public func classify(_ frame: CVPixelBuffer, orientation: CGImagePropertyOrientation = .up, top: Int = 5) throws -> [Label] {
        try topLabels(run(floats: prepare(frame, orientation: orientation)), top: top)
    }

    public func classify(_ text: String, _ secondText: String? = nil, top: Int = 5) throws -> [Label] {
        try topLabels(run(floats: prepare(text, secondText)), top: top)
    }

    public func classify(_ samples: [Float], rate: Int, channels: Int = 1, top: Int = 5) throws -> [Label] {
        try topLabels(run(floats: prepare(samples, rate: rate, channels: channels)), top: top)
    }

    public func classify(_ samples: [Int16], rate: Int, channels: Int = 1, top: Int = 5) throws -> [Label] {
        try topLabels(run(floats: prepare(samples, rate: rate, channels: channels)), top: top)
    }

    /// Returns one vector for the whole picture, text or sound. `prepare` describes the arguments.
    public func embed(_ picture: CGImage, orientation: CGImagePropertyOrientation = .up) throws -> [Float] {
        try embedding { try prepare(picture, orientation: orientation) }
    }

    public func embed(_ frame: CVPixelBuffer, orientation: CGImagePropertyOrientation = .up) throws -> [Float] {
        try embedding { try prepare(frame, orientation: orientation) }
    }

    public func embed(_ text: String, _ secondText: String? = nil) throws -> [Float] {
        try embedding { try prepare(text, secondText) }
    }

    public func embed(_ samples: [Float], rate: Int, channels: Int = 1) throws -> [Float] {
        try embedding { try prepare(samples, rate: rate, channels: channels) }
    }

    public func embed(_ samples: [Int16], rate: Int, channels: Int = 1) throws -> [Float] {
        try embedding { try prepare(samples, rate: rate, channels: channels) }
    }

    /// Returns the objects in a picture, best first. The default `minScore` is the manifest's.
    public func detect(
        _ picture: CGImage, orientation: CGImagePropertyOrientation = .up, minScore: Float? = nil
    ) throws -> [Detection] {
        guard let detector = model.detector else { throw failure("The model is not a detector. Call `\(suitableCall)`.") }
        let (inputs, placement) = try preparer.inputs(from: LitepickPixels(picture, orientation))
        return try detector.detections(in: run(floats: inputs), labels: labels ?? [], placement: placement, minScore: minScore)
    }

    public func detect(
        _ frame: CVPixelBuffer, orientation: CGImagePropertyOrientation = .up, minScore: Float? = nil
    ) throws -> [Detection] {
        try detect(pictureInFrame(frame), orientation: orientation, minScore: minScore)
    }

    /// Returns the text that the model writes for a prompt. The call blocks, so do not make it on the main thread.
    ///
    /// `maxTokens` lowers the manifest's limit. `onText` gets the text piece by piece while it is written. `cancelled`
    /// is asked before each token, and if it returns true the result is the text so far. Both are called on the calling
    /// thread. Other threads' calls wait until the text is finished.
    @discardableResult
    public func generate(
        _ prompt: String, maxTokens: Int? = nil, onText: ((String) -> Void)? = nil, cancelled: () -> Bool = { false }
    ) throws -> String {
        try write(maxTokens, onText, cancelled) { try $0.text(for: prepare(prompt)) }
    }

    /// Returns the transcript of a sound of any length. `maxTokens` holds for each window of the sound. `prepare` and
    /// the `generate` for a prompt describe the other arguments.
    @discardableResult
    public func generate(
        _ samples: [Float], rate: Int, channels: Int = 1, maxTokens: Int? = nil, onText: ((String) -> Void)? = nil,
        cancelled: () -> Bool = { false }
    ) throws -> String {
        try write(maxTokens, onText, cancelled) {
            try $0.transcript(of: preparer.windows(of: samples, rate: rate, channels: channels))
        }
    }

    @discardableResult
    public func generate(
        _ samples: [Int16], rate: Int, channels: Int = 1, maxTokens: Int? = nil, onText: ((String) -> Void)? = nil,
        cancelled: () -> Bool = { false }
    ) throws -> String {
        let floats = LitepickManifest.Sound.floats(samples)
        return try generate(floats, rate: rate, channels: channels, maxTokens: maxTokens, onText: onText, cancelled: cancelled)
    }

    /// Returns the `top` likeliest classes in the outputs of `run(floats:)`, best first.
    public func topLabels(_ outputs: [String: [Float]], top: Int = 5) throws -> [Label] {
        guard let labels, let classifier = model.classifier, let values = outputs[classifier.output] else {
            let lacksLabels = self.labels == nil && !["generate", "detect", "embed"].contains(suitableCall)
            let advice = lacksLabels ? "Set model.labels, or call `run`." : "Call `\(suitableCall)`."
            throw failure("No output has one score per label. \(advice)")
        }
        let otherClass = ["one_probability": [1 - values[0]], "one_logit": [-values[0]]][classifier.scores] ?? []
        let all = zip(labels, otherClass + values).enumerated().map { Label(name: $1.0, index: $0, score: $1.1) }
        return Array(all.sorted { ($1.score, $0.index) < ($0.score, $1.index) }.prefix(max(top, 0)))
    }

    private var suitableCall: String {
        if model.generation != nil { return "generate" }
        if model.detector != nil { return "detect" }
        if model.classifier != nil { return "classify" }
        return model.embedding == nil ? "run" : "embed"
    }

    private func write(
        _ maxTokens: Int?, _ onText: ((String) -> Void)?, _ cancelled: () -> Bool, work: (LitepickWriter) throws -> String
    ) throws -> String {
        guard let generation = model.generation else { throw failure("The model writes no text. Call `\(suitableCall)`.") }
        guard let detokenizer else { throw failure("Writing a text needs a detokenizer. Pass one when you load the model.") }
        let maxTokens = maxTokens ?? generation.max_tokens
        guard maxTokens >= 1, maxTokens <= generation.max_tokens else {
            throw failure("The model can write 1 to \(generation.max_tokens) tokens, so maxTokens cannot be \(maxTokens).")
        }
        running.lock()
        defer { running.unlock() }
        guard !isGenerating else { throw failure("The model is in the middle of a text, so a callback cannot call `generate`.") }
        isGenerating = true
        defer { isGenerating = false }
        return try withoutActuallyEscaping(cancelled) { cancelled in
            try work(
                LitepickWriter(
                    engine: engine, generation: generation, detokenizer: detokenizer, maxTokens: maxTokens,
                    onText: onText, cancelled: cancelled))
        }
    }

    private func embedding(of inputs: () throws -> [String: [Float]]) throws -> [Float] {
        guard let output = model.embedding, let vector = try run(floats: inputs())[output] else {
            throw failure("The model gives no embedding. Call `\(suitableCall)`.")
        }
        return vector
    }
}

nonisolated private func failure(_ description: String) -> LitepickModel.Failure { .init(description: description) }
