// The part of TensorFlowLiteSwift that the loader uses. Objects own one another as the real ones do.
import Foundation
import Rig

public protocol Delegate: AnyObject {}

public struct Tensor {
    public let data: Data
}

public final class Interpreter {
    public struct Options {
        public var threadCount: Int? = nil
        public var isXNNPackEnabled: Bool = false
        public init() {}
    }

    public let delegates: [Delegate]?
    let id: Int
    /// The outputs that were read since the last run.
    var read: [String] = []

    public init(modelPath: String, options: Options? = nil, delegates: [Delegate]? = nil) throws {
        let model = try Data(contentsOf: URL(fileURLWithPath: modelPath)).base64EncodedString()
        id = try make("open", [
            "model": model, "threads": options?.threadCount ?? -1, "xnnpack": options?.isXNNPackEnabled ?? false,
            "delegate": delegates?.first.map { "\($0)".hasSuffix("MetalDelegate") ? "metal" : "coreml" } ?? NSNull(),
        ])
        self.delegates = delegates
    }

    deinit { _ = try? call("close", ["id": id]) }

    public func allocateTensors() throws {}
    public func signatureRunner(with key: String) throws -> SignatureRunner { SignatureRunner(self, key) }
}

public final class SignatureRunner {
    private let interpreter: Interpreter
    private let key: String
    private var results: [String: Data] = [:]

    init(_ interpreter: Interpreter, _ key: String) { (self.interpreter, self.key) = (interpreter, key) }

    public func invoke(with inputs: [String: Data]) throws {
        results = try infer(interpreter.id, inputs, signature: key, read: interpreter.read)
        interpreter.read = []
    }

    public func output(named name: String) throws -> Tensor {
        interpreter.read.append(name)
        return Tensor(data: results[name]!)
    }
}

// Each of these is there only with its subspec, which also brings the C module.

#if canImport(TensorFlowLiteCCoreML)
    public final class CoreMLDelegate: Delegate {
        public enum EnabledDevices { case neuralEngine, all }

        public struct Options {
            public var enabledDevices: EnabledDevices = .neuralEngine
            public var coreMLVersion = 0
            public var maxDelegatedPartitions = 0
            public var minNodesPerPartition = 2
            public init() {}
        }

        private let id: Int

        public init?(options: Options = Options()) {
            guard let id = try? make("create", ["delegate": "coreml", "settings": fields(of: options)]) else { return nil }
            self.id = id
        }

        deinit { _ = try? call("close", ["id": id]) }
    }
#endif

#if canImport(TensorFlowLiteCMetal)
    public enum ThreadWaitType { case none, passive, active, aggressive }

    public final class MetalDelegate: Delegate {
        public struct Options {
            public var isPrecisionLossAllowed = false
            public var waitType: ThreadWaitType = .passive
            public var isQuantizationEnabled = true
            public init() {}
        }

        private let id: Int?

        public init(options: Options = Options()) {
            id = try? make("create", ["delegate": "metal", "settings": fields(of: options)])
        }

        deinit { _ = try? call("close", ["id": id ?? -1]) }
    }
#endif

private func fields(of options: Any) -> [String: String] {
    Mirror(reflecting: options).children.reduce(into: [:]) { $0[$1.label!] = "\($1.value)" }
}
