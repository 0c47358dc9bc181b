// MARK: - Entry points

import Foundation

/// A signature that the loader calls. A generator has two, and every other model has one.
private struct LitepickEntryPoint: AnyThread {
    static let decode = "decode"

    let signature: String
    let inputs: [LitepickModel.Tensor], outputs: [LitepickModel.Tensor]
    let cases: [LitepickManifest.Case]
    /// Whether a run changes what the next case of the self-check gives.
    let stateful: Bool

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
        guard decodeOnly || (model.generation != nil && ["cpu", "xnnpack"].contains(step.delegate)) else { return [first] }
        guard let later = artifact.entry_points?[LitepickEntryPoint.decode] else { throw failure("its file has no decode") }
        // The cases of `decode` are at position 0, where its cache does not matter.
        let decode = LitepickEntryPoint(
            signature: LitepickEntryPoint.decode, inputs: later.inputs, outputs: later.outputs,
            cases: later.self_check ?? [], stateful: false)
        return decodeOnly ? [decode] : [first, decode]
    }
}
