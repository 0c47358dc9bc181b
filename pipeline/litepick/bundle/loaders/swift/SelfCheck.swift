// MARK: - The self-check

extension LitepickEngine {
    /// Runs one case of the self-check. Returns what was wrong with the outputs, or nil if they pass.
    func miss(on check: LitepickManifest.Case, of entry: LitepickEntryPoint) throws -> String? {
        let inputs = byName(entry.inputs) { check.inputs[$0.name]?.values(shape: $0.shape) ?? [] }
        let outputs = try run(floats: inputs, on: entry)
        for (name, expected) in check.outputs.sorted(by: { $0.key < $1.key }) {
            guard let values = outputs[name], expected.positions.allSatisfy(values.indices.contains) else {
                return "the self-check got too few values in \(name)"
            }
            guard values.allSatisfy({ $0.isFinite }) else {
                return "the self-check got values that are not finite in \(name)"
            }
            let errors = zip(expected.positions, expected.values).map { Double(values[$0]) - $1 }
            let error = (errors.reduce(0) { $0 + $1 * $1 } / Double(errors.count)).squareRoot()
            if error > expected.tolerance {
                return "the self-check missed \(name) by \(Float(error)); the tolerance is \(expected.tolerance)"
            }
        }
        return nil
    }
}

extension LitepickManifest.Pattern {
    /// Returns a synthetic input, which is a small grid of pseudo-random values stretched over the input's shape. The
    /// Kotlin, Swift and Python loaders compute exactly the same values.
    func values(shape: [Int]) -> [Float] {
        var cells = [0]
        for (length, count) in zip(shape, grid) {
            cells = cells.flatMap { outer in (0..<length).map { outer * count + $0 * count / length } }
        }
        return cells.map { cell in
            var mixed = (UInt32(truncatingIfNeeded: cell) &+ seed) &* 0x9E37_79B1
            mixed = (mixed ^ (mixed >> 15)) &* 0x85EB_CA77
            let unit = Double(mixed ^ (mixed >> 13)) / 4_294_967_296
            let value = low + (high - low) * unit
            return Float(whole == true ? value.rounded(.toNearestOrEven) : value)
        }
    }
}
