// MARK: - Core ML

import CoreML
import Foundation

nonisolated private func openCoreML(
    _ file: URL, _ compiled: URL, _ step: LitepickModel.Step, _ artifact: LitepickManifest.Artifact
) throws -> LitepickInvoke {
    var units: [String: MLComputeUnits] = ["all": .all, "cpu_and_gpu": .cpuAndGPU, "cpu_only": .cpuOnly]
    if #available(iOS 16, macOS 13, *) { units["cpu_and_ne"] = .cpuAndNeuralEngine }
    let configuration = MLModelConfiguration()
    configuration.computeUnits = try step.option("compute_units", among: units)
    try step.insist("allow_fp16", is: configuration.computeUnits != .cpuOnly)
    // If the cached model does not load, it is compiled again. The system may have deleted all or part of it.
    let model = try (try? MLModel(contentsOf: compiled, configuration: configuration))
        ?? MLModel(contentsOf: compile(file, into: compiled), configuration: configuration)
    return { _, inputs, outputs in
        var features: [String: Any] = [:]
        for input in artifact.inputs {
            features[input.inCoreML.name] = try input.inCoreML.multiArray(input.decode(inputs[input.name] ?? Data()))
        }
        let result = try model.prediction(from: MLDictionaryFeatureProvider(dictionary: features))
        return try byName(outputs) { output in
            guard let array = result.featureValue(for: output.inCoreML.name)?.multiArrayValue else {
                throw failure("Core ML gave no array for \(output.name)")
            }
            return try output.data(array)
        }
    }
}

/// Compiles the model and returns its location. That is `cached`, or a temporary folder if it cannot be moved there.
nonisolated private func compile(_ file: URL, into cached: URL) throws -> URL {
    let files = FileManager.default
    // The old copy is removed before compiling, not after. `tune` and a load may compile at the same time, and neither
    // must remove the copy that the other has just stored.
    try? files.removeItem(at: cached)
    let temporary = try MLModel.compileModel(at: file)
    makeFolder(for: cached)
    return (try? files.moveItem(at: temporary, to: cached)) == nil ? temporary : cached
}

extension LitepickModel.Tensor {
    fileprivate var inCoreML: Self {
        feature.map { Self(name: $0.name, shape: $0.shape, dtype: $0.dtype, quantization: nil) } ?? self
    }

    fileprivate func multiArray(_ values: [Float]) throws -> MLMultiArray {
        let types: [String: MLMultiArrayDataType] = ["float32": .float32, "float64": .double, "int32": .int32]
        guard let type = types[dtype] else { throw failure("this loader cannot pass \(dtype) to Core ML") }
        let array = try MLMultiArray(shape: shape.map { NSNumber(value: $0) }, dataType: type)
        let data = try encode(values)
        data.copyBytes(to: array.dataPointer.assumingMemoryBound(to: UInt8.self), count: data.count)
        return array
    }

    fileprivate func data(_ array: MLMultiArray) throws -> Data {
        let lengths = array.shape.map { $0.intValue }
        let packed = lengths.indices.map { lengths[($0 + 1)...].reduce(1, *) }
        if array.strides.map({ $0.intValue }) == packed && array.dataType == .float32 && dtype == "float32" {
            return Data(bytes: array.dataPointer, count: array.count * MemoryLayout<Float>.size)
        }
        // Core ML may pad an output's rows, or give it another type. Reading each element by its indices handles both.
        return try bytes((0..<array.count).map { position in
            array[zip(packed, lengths).map { NSNumber(value: position / $0 % $1) }].floatValue
        })
    }
}
