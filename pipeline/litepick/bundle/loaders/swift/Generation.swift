// MARK: - A generator's loop

import Foundation

/// Does the work of one call of `generate`.
private struct LitepickWriter: AnyThread, @unchecked Sendable {
    let engine: LitepickEngine
    let generation: LitepickManifest.Generation
    let detokenizer: LitepickModel.Detokenizer
    let maxTokens: Int
    let onText: ((String) -> Void)?
    let cancelled: () -> Bool

    func text(for inputs: [String: [Float]]) throws -> String {
        var stream = LitepickTextStream(detokenize: detokenizer, onText: onText)
        _ = try write(inputs, to: &stream)
        return try stream.finish()
    }

    /// Returns the texts of the windows, without their outer whitespace and with a space between them.
    func transcript(of windows: AnySequence<[String: [Float]]>) throws -> String {
        var transcript = ""
        for inputs in windows {
            let separator = transcript.isEmpty ? "" : " "
            var stream = LitepickTextStream(
                detokenize: { ids in
                    let text = try detokenizer(ids).trimmingCharacters(in: .whitespacesAndNewlines)
                    return text.isEmpty ? text : separator + text
                }, onText: onText)
            let isComplete = try write(inputs, to: &stream)
            transcript += try stream.finish()
            if !isComplete { break }
        }
        return transcript
    }

    /// Returns false if it was cancelled.
    private func write(_ inputs: [String: [Float]], to stream: inout LitepickTextStream) throws -> Bool {
        var token = 0
        for position in 0..<(generation.prefix_length + maxTokens) {
            if cancelled() { return false }
            token = try releasingTemporaries {
                try position == 0 ? engine.firstToken(engine.first.encode(inputs)) : engine.nextToken(after: token, at: position)
            }
            if position < generation.prefix_length { continue }
            if generation.end_tokens.contains(token) { break }
            try stream.add(token)
        }
        return true
    }
}
