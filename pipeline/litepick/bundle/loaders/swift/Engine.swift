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
    private let lengths: LitepickLengths?
    private let open: () throws -> LitepickInvoke
    private var invoke: LitepickInvoke?

    var first: LitepickEntryPoint { entryPoints[0] }
    /// The entry point for a typical input.
    var typical: LitepickEntryPoint { lengths?.typical ?? first }
    private var last: LitepickEntryPoint { entryPoints[entryPoints.count - 1] }
    var needsSecond: Bool { generation != nil && last.signature != LitepickEntryPoint.decode }
    /// The engine that runs a generator's `decode`.
    var decoder: LitepickEngine { second ?? self }

    init(
        _ step: LitepickModel.Step, _ entryPoints: [LitepickEntryPoint], _ model: LitepickManifest.Model,
        open: @escaping () throws -> LitepickInvoke
    ) throws {
        (self.step, self.entryPoints, self.generation, self.open) = (step, entryPoints, model.generation, open)
        // A model with a type that only raw bytes can carry is run at its full length.
        lengths = model.lengths.flatMap { try? LitepickLengths($0, entryPoints) }
        invoke = try open()
    }

    func run(_ inputs: [String: Data], on entry: LitepickEntryPoint) throws -> [String: Data] {
        try entry.requireInputs(Array(inputs.keys))
        return try call(entry, inputs, reading: entry.outputs)
    }

    func run(floats inputs: [String: [Float]], on entry: LitepickEntryPoint) throws -> [String: [Float]] {
        try entry.decodeOutputs(run(entry.encode(inputs), on: entry))
    }

    /// Takes the first entry point's inputs, and runs it or a shorter one that has room for them.
    func runShortest(_ inputs: [String: Data]) throws -> [String: Data] {
        let (entry, fitted) = lengths?.fit(inputs) ?? (first, inputs)
        return try run(fitted, on: entry)
    }

    func runShortest(floats inputs: [String: [Float]]) throws -> [String: [Float]] {
        try first.decodeOutputs(runShortest(first.encode(inputs)))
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
    func sampleInputs(for entry: LitepickEntryPoint) throws -> [String: Data] {
        try byName(entry.inputs) { input in
            let values = entry.cases.first?.inputs[input.name]?.values(shape: input.shape)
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
