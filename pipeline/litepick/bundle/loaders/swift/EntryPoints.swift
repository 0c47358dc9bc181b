// MARK: - Entry points

import Foundation

/// A signature that the loader calls. Most models have one. A generator has `decode` too, and a text model may have one
/// for each shorter length.
private struct LitepickEntryPoint: AnyThread {
    static let decode = "decode"

    let signature: String
    let inputs: [LitepickModel.Tensor], outputs: [LitepickModel.Tensor]
    let cases: [LitepickManifest.Case]
    /// Whether a run changes what the next case of the self-check gives.
    let stateful: Bool

    func decodeOutputs(_ raw: [String: Data]) throws -> [String: [Float]] {
        try byName(outputs) { try $0.decode(raw[$0.name] ?? Data()) }
    }

    /// Converts real values to the types that the file takes.
    func encode(_ values: [String: [Float]]) throws -> [String: Data] {
        try requireInputs(Array(values.keys))
        return try byName(inputs) { try $0.encode(values[$0.name] ?? []) }
    }

    func requireInputs(_ given: [String]) throws {
        let names = inputs.map { $0.name }
        guard Set(given) == Set(names) else { throw failure("The model's inputs are \(names), not \(given).") }
    }
}

extension LitepickShipped {
    /// Returns the entry points that a step's runtime runs. `decodeOnly` is for a step of `decode`'s own chain. A
    /// generator's step on the CPU runs both, because a second interpreter would hold all the weights again.
    func entryPoints(of step: LitepickModel.Step, decodeOnly: Bool) throws -> [LitepickEntryPoint] {
        let (model, artifact) = (manifest.model, try supported(step))
        let first = LitepickEntryPoint(
            signature: model.signature, inputs: artifact.inputs, outputs: artifact.outputs,
            cases: artifact.self_check ?? [], stateful: model.stateful == true)
        // None of these is stateful. The cases of `decode` are at position 0, where its cache does not matter.
        func later(_ signature: String) -> LitepickEntryPoint? {
            artifact.entry_points?[signature].map {
                .init(signature: signature, inputs: $0.inputs, outputs: $0.outputs, cases: $0.self_check ?? [], stateful: false)
            }
        }
        guard decodeOnly || (model.generation != nil && ["cpu", "xnnpack"].contains(step.delegate)) else {
            return [first] + (model.lengths?.shorter ?? []).compactMap { later($0.signature) }
        }
        guard let decode = later(LitepickEntryPoint.decode) else { throw failure("its file has no decode") }
        return decodeOnly ? [decode] : [first, decode]
    }
}
