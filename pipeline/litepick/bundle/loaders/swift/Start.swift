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

    func firstThatWorks(of chain: [LitepickModel.Step]) throws -> (LitepickModel.Step, LitepickEngine, [LitepickModel.Skipped]) {
        var skipped: [LitepickModel.Skipped] = []
        for (position, step) in chain.enumerated() {
            do {
                return (step, try startChecked(step, isLast: position == chain.count - 1), skipped)
            } catch {
                skipped.append(.init(delegate: step.delegate, reason: "\(error)"))
            }
        }
        let reasons = skipped.map { "\($0.delegate): \($0.reason)." }.joined(separator: " ")
        throw LitepickModel.Failure(description: "No step works on this device. \(reasons)", skipped: skipped)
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
    func start(_ step: LitepickModel.Step) throws -> LitepickEngine {
        let artifact = try supported(step)
        let file = folder.appendingPathComponent(artifact.path)
        guard FileManager.default.fileExists(atPath: file.path) else { throw failure("\(artifact.path) is missing") }
        let compiled = storage.cache.appendingPathComponent("\(artifact.sha256)-\(digest(device.osBuild.utf8)).mlmodelc")
        let signature = manifest.model.signature
        return try LitepickEngine(artifact, stateful: manifest.model.stateful == true) {
            try step.delegate == "coreml_native"
                ? openCoreML(file, compiled, step, artifact) : openInterpreter(file, signature, step, artifact)
        }
    }

    /// Starts a step unless it is banned, and runs the self-check unless the step has passed it before. A step is
    /// banned once it has failed the self-check, or has crashed the app twice in a row while starting.
    private func startChecked(_ step: LitepickModel.Step, isLast: Bool) throws -> LitepickEngine {
        let file = try historyFile(step)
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
        let engine = try start(step)
        if !history.checked { history.miss = try engine.selfCheck() }
        if let miss = history.miss { throw failure(miss) }
        history.checked = true
        return engine
    }

    func historyFile(_ step: LitepickModel.Step) throws -> URL {
        let artifact = try supported(step)
        let encoder = JSONEncoder()
        encoder.outputFormatting = .sortedKeys
        let check = String(decoding: try encoder.encode(artifact.self_check ?? []), as: UTF8.self)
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
