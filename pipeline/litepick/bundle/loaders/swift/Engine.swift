// MARK: - A step whose runtime is open

import Foundation

private typealias LitepickInvoke = ([String: Data]) throws -> [String: Data]

/// Runs one step's open runtime. It has no lock, so its owner must let only one thread use it at a time.
private final class LitepickEngine: AnyThread, @unchecked Sendable {
    let artifact: LitepickManifest.Artifact
    private let stateful: Bool
    private let open: () throws -> LitepickInvoke
    private var invoke: LitepickInvoke?

    init(_ artifact: LitepickManifest.Artifact, stateful: Bool, open: @escaping () throws -> LitepickInvoke) throws {
        (self.artifact, self.stateful, self.open) = (artifact, stateful, open)
        invoke = try open()
    }

    func run(_ inputs: [String: Data]) throws -> [String: Data] {
        try requireInputs(Array(inputs.keys))
        guard let invoke else { throw failure("The model is closed.") }
        return try invoke(inputs)
    }

    func run(floats inputs: [String: [Float]]) throws -> [String: [Float]] {
        try requireInputs(Array(inputs.keys))
        let raw = try run(byName(artifact.inputs) { try $0.encode(inputs[$0.name] ?? []) })
        return try byName(artifact.outputs) { try $0.decode(raw[$0.name] ?? Data()) }
    }

    /// Runs the self-check. Returns what was wrong with the outputs, or nil if every case passes.
    func selfCheck() throws -> String? {
        for check in artifact.self_check ?? [] {
            if let miss = try miss(on: check) { return miss }
            if stateful {
                // The case has changed the model's state, and only a new interpreter starts clean.
                invoke = nil
                invoke = try open()
            }
        }
        return nil
    }

    /// Returns raw inputs for timing: the self-check's first case, or zeros if there is no self-check.
    func sampleInputs() throws -> [String: Data] {
        try byName(artifact.inputs) { input in
            let values = artifact.self_check?.first?.inputs[input.name]?.values(shape: input.shape)
            return try input.encode(values ?? [Float](repeating: 0, count: input.shape.reduce(1, *)))
        }
    }

    private func requireInputs(_ given: [String]) throws {
        let names = artifact.inputs.map { $0.name }
        guard Set(given) == Set(names) else { throw failure("The model's inputs are \(names), not \(given).") }
    }
}
