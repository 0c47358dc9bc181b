// MARK: - Starting a step

import Foundation

extension LitepickModel.Step {
    fileprivate func option<T>(_ name: String) throws -> T {
        guard let value = options[name]?.plain as? T else { throw cannotApply(name) }
        return value
    }

    fileprivate func option<T>(_ name: String, among choices: [String: T]) throws -> T {
        guard let choice = choices[try option(name)] else { throw cannotApply(name) }
        return choice
    }

    /// Throws unless the option has the value `fixed`. This is for options that the API cannot change.
    fileprivate func insist(_ name: String, is fixed: Bool) throws {
        guard try option(name) == fixed else { throw cannotApply(name) }
    }

    fileprivate func cannotApply(_ name: String) -> Error {
        failure("this loader cannot apply \(name)=\(options[name] ?? .other)")
    }
}

extension LitepickShipped {
    private static let optionsOf: [String: Set<String>] = [
        "cpu": ["threads"],
        "xnnpack": ["threads", "allow_fp16"],
        "metal": ["threads", "allow_fp16", "wait_type"],
        "coreml": ["threads", "allow_fp16", "coreml_version", "max_partitions", "min_nodes_per_partition"],
        "coreml_native": ["compute_units", "allow_fp16"],
    ]

    /// Takes a step, and whether it is the last of its chain.
    private typealias Start = (LitepickModel.Step, Bool) throws -> LitepickEngine

    /// Starts the first step that works, and a step for `decode` too if that one needs it. Also returns those passed over.
    func start(chain: [LitepickModel.Step]) throws -> (LitepickEngine, [LitepickModel.Skipped]) {
        var forDecode: [LitepickModel.Skipped] = []
        let (engine, skipped) = try firstThatWorks(of: chain, summary: "No step works on this device.") { step, isLast in
            let engine = try startChecked(step, isLast: isLast, decodeOnly: false)
            forDecode = try addSecond(to: engine) { try startChecked($0, isLast: $1, decodeOnly: true) }
            return engine
        }
        return (engine, skipped + forDecode.map { .init(delegate: $0.delegate, reason: "for decode, \($0.reason)") })
    }

    /// Starts a step without its self-check, and records nothing. `decode` gets the step that a load would give it.
    func startForTiming(_ step: LitepickModel.Step) throws -> LitepickEngine {
        let engine = try start(step, decodeOnly: false)
        _ = try addSecond(to: engine) { second, isLast in
            let history: LitepickHistory? = readState(try historyFile(second, decodeOnly: true))
            if let ban = history?.ban, !isLast { throw failure(ban) }
            return try start(second, decodeOnly: true)
        }
        return engine
    }

    /// Gives an accelerator's engine a second one for `decode`, and returns the steps that were passed over.
    private func addSecond(to engine: LitepickEngine, start: Start) throws -> [LitepickModel.Skipped] {
        guard engine.needsSecond else { return [] }
        let (second, skipped) = try firstThatWorks(of: decodeChain, summary: "no step works for decode.", start: start)
        engine.second = second
        return skipped
    }

    /// If every step fails, the error says `summary` and then the reasons.
    private func firstThatWorks(
        of chain: [LitepickModel.Step], summary: String, start: Start
    ) throws -> (LitepickEngine, [LitepickModel.Skipped]) {
        var skipped: [LitepickModel.Skipped] = []
        for (position, step) in chain.enumerated() {
            do {
                return (try start(step, position == chain.count - 1), skipped)
            } catch {
                skipped.append(.init(delegate: step.delegate, reason: "\(error)"))
            }
        }
        let reasons = skipped.map { "\($0.delegate): \($0.reason)\($0.reason.hasSuffix(".") ? "" : ".")" }
        throw LitepickModel.Failure(description: ([summary] + reasons).joined(separator: " "), skipped: skipped)
    }

    /// Returns the manifest's entry for the step's file. Throws unless this loader can run the step with exactly the
    /// options that litepick checked.
    func supported(_ step: LitepickModel.Step) throws -> LitepickManifest.Artifact {
        guard let known = Self.optionsOf[step.delegate] else { throw failure("this loader has no such delegate") }
        for (condition, wanted) in step.requires where !device.holds(condition, wanted) {
            throw failure("it requires \(condition)=\(wanted)")
        }
        if let unknown = Set(step.options.keys).subtracting(known).min() { throw step.cannotApply(unknown) }
        guard let artifact = manifest.artifacts[step.artifact] else { throw failure("its artifact is not listed") }
        return artifact
    }

    /// Opens the step's runtime. If the step cannot run here, it throws an error that says why.
    private func start(_ step: LitepickModel.Step, decodeOnly: Bool) throws -> LitepickEngine {
        let artifact = try supported(step)
        let file = folder.appendingPathComponent(artifact.path)
        guard FileManager.default.fileExists(atPath: file.path) else { throw failure("\(artifact.path) is missing") }
        let compiled = storage.cache.appendingPathComponent("\(artifact.sha256)-\(digest(device.osBuild.utf8)).mlmodelc")
        let entryPoints = try entryPoints(of: step, decodeOnly: decodeOnly)
        return try LitepickEngine(step, entryPoints, manifest.model) {
            try step.delegate == "coreml_native"
                ? openCoreML(file, compiled, step, artifact) : openInterpreter(file, step, entryPoints)
        }
    }

    /// Starts a step unless it is banned, and runs the self-check unless the step has passed it before. A step is
    /// banned once it has failed the self-check, or has crashed the app twice in a row while starting.
    private func startChecked(_ step: LitepickModel.Step, isLast: Bool, decodeOnly: Bool) throws -> LitepickEngine {
        let file = try historyFile(step, decodeOnly: decodeOnly)
        var history = readState(file) ?? LitepickHistory()
        // The last step is tried even if it is banned. Closing the app during start-up counts as a crash, so otherwise
        // a user could leave the app with no step at all.
        if let ban = history.ban, !isLast { throw failure(ban) }
        // A crash is saved in advance and cleared on the way out, so it stays on disk only if the app dies here.
        history.crashes += 1
        writeState(history, to: file)
        defer {
            history.crashes = 0
            writeState(history, to: file)
        }
        let engine = try start(step, decodeOnly: decodeOnly)
        if !history.checked { history.miss = try engine.selfCheck() }
        if let miss = history.miss { throw failure(miss) }
        history.checked = true
        return engine
    }

    func historyFile(_ step: LitepickModel.Step, decodeOnly: Bool = false) throws -> URL {
        let artifact = try supported(step)
        let encoder = JSONEncoder()
        encoder.outputFormatting = .sortedKeys
        let cases = try entryPoints(of: step, decodeOnly: decodeOnly).map { [$0.signature: $0.cases] }
        let check = String(decoding: try encoder.encode(cases), as: UTF8.self)
        let options = step.options.map { "\($0.key)=\($0.value)" }.sorted()
        return stateFile(artifact.sha256, about: "\(step.delegate) \(options) \(check)")
    }
}

/// What earlier starts found out about one step, with one model file, on one OS build and app version.
private struct LitepickHistory: AnyThread, Codable {
    var crashes = 0
    var checked = false
    /// What was wrong with the outputs, if the step failed its self-check.
    var miss: String?

    var ban: String? { miss ?? (crashes >= 2 ? "it ended the app \(crashes) times during start-up" : nil) }
}
