// MARK: - A text model's shorter signatures, which spare a short text the cost of its padding

import Foundation

private struct LitepickLengths: AnyThread {
    private let described: LitepickManifest.Lengths
    private let main: LitepickEntryPoint
    private let shorter: [LitepickEntryPoint]
    /// The raw bytes of each input of the main entry point, if it holds only padding.
    private let padded: [String: Data]

    var typical: LitepickEntryPoint { shortest(for: described.typical_tokens) }

    /// The entry points are the main one and then the shorter ones of its file.
    init(_ described: LitepickManifest.Lengths, _ entryPoints: [LitepickEntryPoint]) throws {
        (self.described, main, shorter) = (described, entryPoints[0], Array(entryPoints.dropFirst()))
        let padding = [Float](repeating: Float(described.padding), count: Self.tokens(of: main))
        padded = try byName(main.inputs) { try $0.encode(padding) }
    }

    /// Takes the main entry point's inputs. Returns the shortest entry point with room, and its inputs.
    func fit(_ inputs: [String: Data]) -> (LitepickEntryPoint, [String: Data]) {
        // The main entry point reports an input that is missing or has the wrong size.
        guard inputs.mapValues({ $0.count }) == padded.mapValues({ $0.count }),
            let given = inputs[described.input], let padding = padded[described.input]
        else { return (main, inputs) }
        let fullLength = Self.tokens(of: main)
        let paddingBytes = zip(given.reversed(), padding.reversed()).prefix { $0 == $1 }.count
        let tokens = fullLength - paddingBytes / (given.count / fullLength)
        let entry = tokens == 0 ? main : shortest(for: tokens)
        return (entry, inputs.mapValues { Data($0.prefix($0.count / fullLength * Self.tokens(of: entry))) })
    }

    private func shortest(for tokens: Int) -> LitepickEntryPoint { shorter.first { tokens <= Self.tokens(of: $0) } ?? main }

    private static func tokens(of entry: LitepickEntryPoint) -> Int { entry.inputs[0].shape.reduce(1, *) }
}
