// MARK: - A step whose runtime is open

import Foundation

/// Runs a signature, and returns the outputs that are asked for. Inputs of `decode` that are left out keep their values.
private typealias LitepickInvoke =
    (_ signature: String, _ inputs: [String: Data], _ outputs: [LitepickModel.Tensor]) throws -> [String: Data]

/// Runs one step's open runtime. It has no lock, so its owner must let only one thread use it at a time.
private final class LitepickEngine: AnyThread, @unchecked Sendable {
    let step: LitepickModel.Step
    let generation: LitepickManifest.Generation?
    /// Runs `decode` after an accelerator.
    var second: LitepickEngine?
    private let entryPoints: [LitepickEntryPoint]
    private let open: () throws -> LitepickInvoke
    private var invoke: LitepickInvoke?

    var first: LitepickEntryPoint { entryPoints[0] }
    private var last: LitepickEntryPoint { entryPoints[entryPoints.count - 1] }
    var needsSecond: Bool { generation != nil && last.signature != LitepickEntryPoint.decode }
    /// The engine that runs a generator's `decode`.
    var decoder: LitepickEngine { second ?? self }

    init(
        _ step: LitepickModel.Step, _ entryPoints: [LitepickEntryPoint], _ generation: LitepickManifest.Generation?,
        open: @escaping () throws -> LitepickInvoke
    ) throws {
        (self.step, self.entryPoints, self.generation, self.open) = (step, entryPoints, generation, open)
        invoke = try open()
    }

    func run(_ inputs: [String: Data]) throws -> [String: Data] {
        try first.requireInputs(Array(inputs.keys))
        return try call(first, inputs, reading: first.outputs)
    }

    /// The default `entry` is the first entry point.
    func run(floats inputs: [String: [Float]], on entry: LitepickEntryPoint? = nil) throws -> [String: [Float]] {
        let entry = entry ?? first
        let raw = try call(entry, entry.encode(inputs), reading: entry.outputs)
        return try byName(entry.outputs) { try $0.decode(raw[$0.name] ?? Data()) }
    }

    /// Begins a generator's text: runs the first entry point, and then `decode` at position 0.
    func firstToken(_ inputs: [String: Data]) throws -> Int {
        let names = generation?.context ?? []
        let outputs = try call(first, inputs, reading: first.outputs.filter { names.contains($0.name) })
        return try decoder.decode(0, at: 0, context: inputs.merging(outputs) { $1 }.filter { names.contains($0.key) })
    }

    /// Continues the text. The context and the cache are still in the runtime.
    func nextToken(after token: Int, at position: Int) throws -> Int { try decoder.decode(token, at: position, context: [:]) }

    /// Runs the self-check. Returns what was wrong with the outputs, or nil if every case passes.
    func selfCheck() throws -> String? {
        for entry in entryPoints {
            for check in entry.cases {
                if let miss = try miss(on: check, of: entry) { return miss }
                if entry.stateful {
                    // The case has changed the model's state, and only a new interpreter starts clean.
                    invoke = nil
                    invoke = try open()
                }
            }
        }
        return try second?.selfCheck()
    }

    /// Returns raw inputs for timing: the self-check's first case, or zeros if there is no self-check.
    func sampleInputs() throws -> [String: Data] {
        try byName(first.inputs) { input in
            let values = first.cases.first?.inputs[input.name]?.values(shape: input.shape)
            return try input.encode(values ?? [Float](repeating: 0, count: input.shape.reduce(1, *)))
        }
    }

    private func call(
        _ entry: LitepickEntryPoint, _ inputs: [String: Data], reading outputs: [LitepickModel.Tensor]
    ) throws -> [String: Data] {
        guard let invoke else { throw failure("The model is closed.") }
        return try invoke(entry.signature, inputs, outputs)
    }

    private func decode(_ token: Int, at position: Int, context: [String: Data]) throws -> Int {
        let changing = ["token": token, "position": position]
        var inputs = context
        for input in last.inputs {
            if let value = changing[input.name] { inputs[input.name] = try input.encode([Float(value)]) }
        }
        guard let output = last.outputs.first(where: { $0.name == "next_token" }),
            let next = try output.decode(call(last, inputs, reading: [output])[output.name] ?? Data()).first
        else { throw failure("The model's decode gave no next_token.") }
        return Int(next)
    }
}
