// MARK: - Timing, for `tune` and for litepick's XCTest

import Foundation

/// Starts any step of a manifest in order to time it. It falls back to no other step, and it records no crashes or
/// self-checks. It reads earlier ones only to choose the step for a generator's `decode` after an accelerator. A text
/// model is run and timed at its full length.
public struct LitepickBench: AnyThread {
    private let shipped: LitepickShipped

    public var chain: [LitepickModel.Step] { shipped.chain }

    public init(folder: URL, device: LitepickModel.Device = .current, storage: LitepickModel.Storage = .standard) throws {
        shipped = try LitepickShipped(folder: folder, device: device, storage: storage)
    }

    fileprivate init(_ shipped: LitepickShipped) { self.shipped = shipped }

    /// Opens the step's runtime. If the step cannot run here, it throws an error that says why.
    public func start(_ step: LitepickModel.Step) throws -> Session { try Session(step, shipped) }

    /// Returns the items in their order for a round. Each round begins with the next item, so that heat and any drift
    /// in speed affect all of them alike.
    public static func order<T>(_ items: [T], round: Int) -> [T] {
        items.indices.map { items[($0 + round) % items.count] }
    }

    /// A step whose runtime is open. Only one thread at a time may use it. The runtime is closed when this object is
    /// released.
    public final class Session: AnyThread, @unchecked Sendable {
        public let step: LitepickModel.Step
        public let loadMs: Double
        public var inputs: [LitepickModel.Tensor] { engine.first.inputs }
        public var outputs: [LitepickModel.Tensor] { engine.first.outputs }

        /// How much the memory of the whole process has grown since just before this step was started.
        public var memoryMb: Double? {
            guard let spareBefore, let spare = device.spareMemoryMb else { return nil }
            return max(spareBefore - spare, 0)
        }

        private static let maxTimedTokens = 4
        fileprivate let engine: LitepickEngine
        private let device: LitepickModel.Device
        private let spareBefore: Double?

        fileprivate init(_ step: LitepickModel.Step, _ shipped: LitepickShipped) throws {
            (self.step, device, spareBefore) = (step, shipped.device, shipped.device.spareMemoryMb)
            let began = shipped.device.clock()
            engine = try shipped.startForTiming(step)
            loadMs = 1000 * (shipped.device.clock() - began)
        }

        public func run(_ inputs: [String: Data]) throws -> [String: Data] { try engine.run(inputs, on: engine.first) }

        public func run(floats inputs: [String: [Float]]) throws -> [String: [Float]] {
            try engine.run(floats: inputs, on: engine.first)
        }

        /// Runs the self-check. Returns what was wrong with the outputs, or nil if every case passes.
        public func selfCheck() throws -> String? { try engine.selfCheck() }

        /// Runs the model repeatedly for `seconds`, and returns the time of each run in milliseconds. A time includes
        /// copying the inputs and outputs, as it does in an app. There are between `minRuns` and `maxRuns` runs, unless
        /// `stop`, which is called before each run, returns true. For a generator, a time is that of a typical text.
        public func time(
            _ inputs: [String: Data], seconds: Double, minRuns: Int = 1, maxRuns: Int = .max, stop: () -> Bool = { false }
        ) throws -> [Double] {
            try time(engine.first, inputs, seconds: seconds, minRuns: minRuns, maxRuns: maxRuns, stop: stop)
        }

        fileprivate func time(
            _ entry: LitepickEntryPoint, _ inputs: [String: Data], seconds: Double, minRuns: Int = 1, maxRuns: Int,
            stop: () -> Bool
        ) throws -> [Double] {
            var samples: [Double] = []
            let end = device.clock() + seconds
            while samples.count < maxRuns && (samples.count < minRuns || device.clock() < end) && !stop() {
                samples.append(1000 * (try timeOnce(entry, inputs)))
            }
            return samples
        }

        /// Returns the seconds that one run takes. Of a generator's text, a few tokens are timed and stand for the others.
        private func timeOnce(_ entry: LitepickEntryPoint, _ inputs: [String: Data]) throws -> Double {
            let began = device.clock()
            guard let generation = engine.generation else {
                try releasingTemporaries { _ = try engine.run(inputs, on: entry) }
                return device.clock() - began
            }
            let laterCalls = max(generation.prefix_length + generation.typical_tokens - 1, 0)
            let timedCalls = min(laterCalls, Self.maxTimedTokens)
            var token = try releasingTemporaries { try engine.firstToken(inputs) }
            let firstDone = device.clock()
            for call in 0..<timedCalls { token = try engine.nextToken(after: token, at: call + 1) }
            return firstDone - began + (device.clock() - firstDone) * Double(laterCalls) / Double(max(timedCalls, 1))
        }
    }
}

/// Frees the temporary objects that Core ML and Metal create. A long loop would otherwise hold them until it ends.
nonisolated private func releasingTemporaries<T>(_ work: () throws -> T) rethrows -> T {
    #if canImport(ObjectiveC)
        return try autoreleasepool(invoking: work)
    #else
        return try work()
    #endif
}
