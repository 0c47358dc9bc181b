// MARK: - Text

extension LitepickManifest.Text {
    /// The inputs pass through floats, which hold every whole number up to this one exactly.
    private static var maxTokenID: Int { 1 << 24 }

    fileprivate var takesPair: Bool { template.contains { $0.text == 1 } }

    /// Throws if the app's tokenizer does not give the manifest's ids for its test sentences.
    fileprivate func check(_ tokenizer: LitepickModel.Tokenizer) throws {
        for check in checks {
            let ids = try tokenizer(check.text)
            guard ids == check.ids else {
                throw failure(
                    "The tokenizer turns '\(check.text)' into \(ids), and the model needs \(check.ids). "
                        + "Give it the bundle's tokenizer.json, and turn off its special tokens, padding and truncation.")
            }
        }
    }

    /// Returns the ids, the mask and the type ids, each with `length` values, for the inputs that the model has.
    fileprivate func values(
        of texts: [String], _ tokenizer: LitepickModel.Tokenizer, length: Int, mayCut: Bool
    ) throws -> [String: [Float]] {
        let uncut: [[Int]] = try texts.map { text in text.allSatisfy(\.isWhitespace) ? [] : try tokenizer(text) }
        guard !uncut.contains([]) else { throw failure("The text is empty, or has only characters that the tokenizer drops.") }
        let (counts, room) = (uncut.map(\.count), length - template.filter { $0.text == nil }.count)
        guard mayCut || counts.reduce(0, +) <= room else {
            throw failure(
                "The prompt has \(counts.reduce(0, +)) tokens, and the model has room for \(room). "
                    + "Shorten it, or build the model with a greater length in model.shapes.")
        }
        let keptCounts = Self.keptCounts(counts, room: room)
        let tokens = zip(uncut, keptCounts).map { Array(truncation_side == "left" ? $0.suffix($1) : $0.prefix($1)) }

        var ids: [Int] = []
        var typeIDs: [Int] = []
        for piece in template {
            let pieceIDs = piece.text.map { tokens[$0] } ?? [piece.token].compactMap { $0 }
            ids += pieceIDs
            typeIDs += pieceIDs.map { _ in piece.type_id }
        }
        guard ids.allSatisfy((0...Self.maxTokenID).contains) else {
            throw failure("The tokenizer gave an id that is not within 0 to \(Self.maxTokenID).")
        }

        func padded(_ values: [Int], with value: Int) -> [Float] {
            let padding = [Int](repeating: value, count: length - values.count)
            return (padding_side == "left" ? padding + values : values + padding).map { Float($0) }
        }
        var values = [ids_input: padded(ids, with: pad_id)]
        if let mask_input { values[mask_input] = padded(ids.map { _ in 1 }, with: 0) }
        if let type_ids_input { values[type_ids_input] = padded(typeIDs, with: 0) }
        return values
    }

    /// Returns how many tokens each text keeps, so that together they have at most `room`.
    ///
    /// In a pair, the shorter text gets up to half of the room, and the longer text gets the remainder. Of two texts of
    /// the same length, the first counts as the shorter. The tokenizers library calls this `longest_first`.
    private static func keptCounts(_ counts: [Int], room: Int) -> [Int] {
        if counts.count == 1 { return [min(counts[0], room)] }
        let (first, second) = (counts[0], counts[1])
        let shorter = min(first, second, room / 2)
        let longer = min(max(first, second), room - shorter)
        return first <= second ? [shorter, longer] : [longer, shorter]
    }
}

extension LitepickManifest.Generation {
    /// Throws if the app's detokenizer does not give the manifest's test sentences for their ids.
    fileprivate func check(_ detokenizer: LitepickModel.Detokenizer) throws {
        for check in checks {
            let sentence = try detokenizer(check.ids)
            guard sentence == check.text else {
                throw failure(
                    "The detokenizer turns \(check.ids) into '\(sentence)', and the model means '\(check.text)'. "
                        + "Give it the bundle's tokenizer.json, and have it skip special tokens and leave spaces as they are.")
            }
        }
    }
}
