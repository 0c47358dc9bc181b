// MARK: - TensorFlow Lite

import Foundation
import TensorFlowLite

nonisolated private func openInterpreter(
    _ file: URL, _ step: LitepickModel.Step, _ entryPoints: [LitepickEntryPoint]
) throws -> LitepickInvoke {
    if let tensor = entryPoints.flatMap({ $0.inputs + $0.outputs }).first(where: { $0.dtype == "int8" }) {
        throw failure("TensorFlowLiteSwift has no int8 for \(tensor.name); give the variant float inputs and outputs")
    }
    // The interpreter gives every signature to the delegate, and Metal's has room for one graph. Each later signature
    // overwrites part of the first, so not even the main signature is safe to run.
    if step.delegate == "metal" && entryPoints.count > 1 {
        throw failure("the Metal delegate cannot run a file with several lengths")
    }
    var options = Interpreter.Options()
    options.threadCount = try step.option("threads") as Int
    // The ops that an accelerator does not take run on XNNPACK, as they did when litepick checked the step.
    options.isXNNPackEnabled = step.delegate != "cpu"
    let interpreter = try Interpreter(modelPath: file.path, options: options, delegates: try delegates(for: step))
    try interpreter.allocateTensors()
    // A runner holds the interpreter, which holds the delegates, so they are freed in that order.
    let runners = try entryPoints.reduce(into: [:]) { $0[$1.signature] = try interpreter.signatureRunner(with: $1.signature) }
    return { signature, inputs, outputs in
        guard let runner = runners[signature] else { throw failure("The runtime was not opened for \(signature).") }
        // A runner allocates its tensors once, and sets only the inputs that it is given.
        try runner.invoke(with: inputs)
        return try byName(outputs) { try runner.output(named: $0.name).data }
    }
}

nonisolated private func delegates(for step: LitepickModel.Step) throws -> [Delegate] {
    switch step.delegate {
    case "coreml":
        #if canImport(TensorFlowLiteCCoreML)
            try step.insist("allow_fp16", is: true)
            var options = CoreMLDelegate.Options()
            // If the step needs a Neural Engine, its `requires` has already checked for one.
            options.enabledDevices = .all
            options.coreMLVersion = try step.option("coreml_version")
            options.maxDelegatedPartitions = try step.option("max_partitions")
            options.minNodesPerPartition = try step.option("min_nodes_per_partition")
            guard let delegate = CoreMLDelegate(options: options) else { throw failure("the delegate could not be created") }
            return [delegate]
        #else
            throw failure("a library is missing: the pod TensorFlowLiteSwift/CoreML")
        #endif
    case "metal":
        #if canImport(TensorFlowLiteCMetal)
            var options = MetalDelegate.Options()
            options.isPrecisionLossAllowed = try step.option("allow_fp16")
            options.isQuantizationEnabled = true
            options.waitType = try step.option(
                "wait_type", among: ["passive": .passive, "active": .active, "aggressive": .aggressive])
            return [MetalDelegate(options: options)]
        #else
            throw failure("a library is missing: the pod TensorFlowLiteSwift/Metal")
        #endif
    case "xnnpack":
        // Swift cannot set this option. A file gets fp16 on the CPU through its own metadata instead.
        try step.insist("allow_fp16", is: false)
        return []
    default:
        return []
    }
}
