// MARK: - Turning tokens into pieces of text while they are being written

/// Collects the tokens of one text, and passes the text to `onText` piece by piece.
///
/// A tokenizer may change the end of its text when it sees the next token, such as to remove a space before an
/// apostrophe. So a piece is held back until one more token has left it as it was.
private struct LitepickTextStream: AnyThread, @unchecked Sendable {
    /// This is what a tokenizer gives for a character whose last bytes are still to come.
    private static let incomplete: Unicode.Scalar = "\u{FFFD}"

    private let detokenize: ([Int]) throws -> String
    private let onText: ((String) -> Void)?
    private var ids: [Int] = []
    private var sent = ""
    /// The latest text that begins with `sent`, and its number of tokens.
    private var held = (text: "", count: 0)

    init(detokenize: @escaping ([Int]) throws -> String, onText: ((String) -> Void)?) {
        (self.detokenize, self.onText) = (detokenize, onText)
    }

    mutating func add(_ token: Int) throws {
        ids.append(token)
        guard let onText else { return }
        let text = try detokenize(ids)
        guard text.unicodeScalars.last != Self.incomplete, text.utf8.starts(with: sent.utf8) else { return }
        if let piece = Self.part(of: held.text, after: sent), !piece.isEmpty, text.utf8.starts(with: held.text.utf8) {
            onText(piece)
            sent = held.text
        }
        held = (text, ids.count)
    }

    /// Sends what was held back, and returns the whole text.
    func finish() throws -> String {
        var whole = try detokenize(ids)
        // If the tokenizer has changed what was sent, that cannot be taken back.
        if !whole.utf8.starts(with: sent.utf8) { whole = try held.text + text(after: held.count) }
        if let piece = Self.part(of: whole, after: sent), !piece.isEmpty { onText?(piece) }
        return whole
    }

    /// Decodes all but the first `count` ids. It starts one id earlier, since a text's first space may be dropped.
    private func text(after count: Int) throws -> String {
        let (last, text) = try (detokenize([ids[count - 1]]), detokenize(Array(ids[(count - 1)...])))
        return try Self.part(of: text, after: last) ?? detokenize(Array(ids[count...]))
    }

    /// Returns nil if the text has another beginning. It compares bytes, because a later token can add an accent to a
    /// `Character`.
    private static func part(of text: String, after beginning: String) -> String? {
        guard text.utf8.starts(with: beginning.utf8) else { return nil }
        return String(decoding: text.utf8.dropFirst(beginning.utf8.count), as: UTF8.self)
    }
}
