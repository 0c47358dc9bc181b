// MARK: - Turning what the app has, which is a picture, a text or sound, into the model's inputs

/// Prepares the inputs of the model that the manifest describes.
private struct LitepickPreparer: AnyThread {
    private let specs: [LitepickManifest.Input]
    private let text: LitepickManifest.Text?, image: LitepickManifest.Image?, sound: LitepickManifest.Sound?
    private let tokenizer: LitepickModel.Tokenizer?
    private let mayCut: Bool

    init(_ model: LitepickManifest.Model, _ tokenizer: LitepickModel.Tokenizer?) throws {
        let onlyInput = model.inputs.count == 1 ? model.inputs[0] : nil
        (specs, text, image, sound) = (model.inputs, model.text, onlyInput?.image, onlyInput?.sound)
        (self.tokenizer, mayCut) = (tokenizer, model.generation == nil)
        // A wrong tokenizer fails the load. A missing tokenizer does not, because `run` works without it.
        if let text, let tokenizer { try text.check(tokenizer) }
    }

    /// Also returns where the picture lies in the input.
    func inputs(from pixels: LitepickPixels) throws -> (inputs: [String: [Float]], placement: LitepickPlacement) {
        guard text == nil, sound == nil else { throw unsuitable("a picture") }
        guard let image else {
            throw failure("The manifest does not say how a picture becomes an input. Set samples.range and samples.image.")
        }
        let placement = try image.placement(of: pixels)
        return ([specs[0].name: try image.values(of: pixels, placement)], placement)
    }

    func inputs(from samples: [Float], rate: Int, channels: Int) throws -> [String: [Float]] {
        guard let sound, let length = specs[0].shape.max() else { throw unsuitable("sound") }
        return try inputs(fromMono: sound.monoValues(of: samples, rate: rate, channels: channels).prefix(length), length)
    }

    /// Returns the inputs for each window of a sound of any length.
    func windows(of samples: [Float], rate: Int, channels: Int) throws -> AnySequence<[String: [Float]]> {
        guard let sound, let length = specs[0].shape.max() else { throw unsuitable("sound") }
        let values = try sound.monoValues(of: samples, rate: rate, channels: channels)
        return AnySequence(sound.windows(of: values, length: length).lazy.map { inputs(fromMono: $0, length) })
    }

    func inputs(from texts: [String]) throws -> [String: [Float]] {
        let isPair = texts.count == 2
        guard let text, isPair == text.takesPair, let length = specs.first(where: { $0.name == text.ids_input })?.shape.last
        else { throw unsuitable(isPair ? "a pair of texts" : "one text") }
        guard let tokenizer else { throw failure("A text needs a tokenizer. Pass one when you load the model.") }
        return try text.values(of: texts, tokenizer, length: length, mayCut: mayCut)
    }

    /// Adds silence to a short sound.
    private func inputs(fromMono values: ArraySlice<Float>, _ length: Int) -> [String: [Float]] {
        [specs[0].name: Array(values) + [Float](repeating: 0, count: length - values.count)]
    }

    private func unsuitable(_ given: String) -> LitepickModel.Failure {
        failure("The model takes \(whatItTakes). It was given \(given).")
    }

    private var whatItTakes: String {
        if let text { return text.takesPair ? "a pair of texts" : "one text" }
        if let sound { return "sound with \(sound.rate) samples per second" }
        return image == nil ? "the tensors \(specs.map(\.name)), which `run` accepts" : "a picture"
    }
}
