// MARK: - Tuning

import Foundation

private enum LitepickRace: AnyThread {
    static let mostRounds = 20
    // With fewer rounds, even winning all of them could be luck.
    static let fewestRounds = 7
    static let roundsToJudgeALoser = 3
    static let longestTurnSeconds = 0.25
    static let mostRunsPerTurn = 50
    // A rival wins a round if it needs less than this share of the leader's time. The margin is there because two
    // starts of the same step can differ by several percent.
    static let winningRatio = 0.9
    // A trial is given up after one crash. The chain's steps are known to work, so their crashes are more likely kills.
    static let mostCrashesOfAChainStep = 3
    static let lock = NSLock()

    static func median(_ values: [Double]) -> Double {
        let sorted = values.sorted()
        return (sorted[(sorted.count - 1) / 2] + sorted[sorted.count / 2]) / 2
    }
}

/// Each step of the chain and each trial is a contender. The leader is the contender that a load would use without
/// tuning, and the others are its rivals. In each round, every open contender takes one short turn of running the
/// model. A contender's `rounds` has the median time of each of its turns, in milliseconds. A text model with several
/// lengths runs at its typical length.
private final class LitepickContender: AnyThread, @unchecked Sendable {
    let number: Int, step: LitepickModel.Step
    var outcome = "not_tried"
    var session: LitepickBench.Session?
    var inputs: [String: Data] = [:]
    var loadMs: Double?
    var rounds: [Double] = []
    /// This is known only for a leader whose turns are at a shorter length.
    var fullLengthMs: Double?
    var typicalMs: Double { LitepickRace.median(rounds) }

    init(_ number: Int, _ step: LitepickModel.Step) { (self.number, self.step) = (number, step) }

    /// Applies a sign test to the rounds that both ran. By chance, n rounds give n/2 wins with a standard deviation of
    /// sqrt(n)/2. This asks for 2.5 deviations more, which luck gives about once in a hundred times.
    func beats(_ leader: LitepickContender) -> Bool {
        let wins = zip(rounds, leader.rounds).map { $0 < LitepickRace.winningRatio * $1 }
        let (count, won) = (Double(wins.count), Double(wins.filter { $0 }.count))
        return wins.count >= LitepickRace.fewestRounds && won >= count / 2 + 1.25 * count.squareRoot()
    }

    /// Says whether even its best round was much slower than the leader. Few rounds call for a wider gap.
    func isFarBehind(_ leader: LitepickContender) -> Bool {
        let limit = leader.typicalMs * (rounds.count < LitepickRace.roundsToJudgeALoser ? 3 : 1.5)
        return rounds.allSatisfy { $0 > limit }
    }
}

private final class LitepickTuner: AnyThread, @unchecked Sendable {
    private let shipped: LitepickShipped
    private let seconds: Double, deadline: Double
    private let cancelled: () -> Bool
    private let all: [LitepickContender]
    private var open: [LitepickContender] { all.filter { $0.session != nil } }
    private var secondsLeft: Double { deadline - shipped.device.clock() }
    private var state = LitepickTuningState()
    private var winner: LitepickContender?
    private var wasCancelled = false

    init(_ shipped: LitepickShipped, _ seconds: Double, _ cancelled: @escaping () -> Bool) {
        (self.shipped, self.seconds, self.cancelled) = (shipped, seconds, cancelled)
        deadline = shipped.device.clock() + seconds
        all = (shipped.chain + shipped.trials).enumerated().map { LitepickContender($0, $1) }
    }

    func tune() throws -> String {
        // Two tunings at once would slow each other down, and mistake each other's attempts for crashes.
        guard LitepickRace.lock.try() else { return try record("busy") }
        defer { LitepickRace.lock.unlock() }
        if let reason = interruption() { return try record(reason) }
        state = .read(shipped)
        // If nothing can be saved, a step that crashes would crash again at every call, so none is tried.
        guard state.save(shipped) else { return try record("failed") }
        let (leader, ending) = race()
        open.forEach(close)
        let sound = all.filter { $0.outcome == "ok" }.map { $0.number }
        state.crashes.removeAll(where: sound.contains)
        if ending == "out_of_time" { state.timeouts += 1 }
        state.save(shipped)
        return try record(ending ?? leader.map(decide) ?? "failed")
    }

    /// Starts the contenders and times them. Returns the leader, and the reason if the rounds are not enough for a
    /// decision. Both are nil if no step of the chain starts.
    private func race() -> (LitepickContender?, String?) {
        var chain = all.prefix(shipped.chain.count)
        while let leader = chain.popFirst() {
            if let reason = interruption() { return (nil, reason) }
            start(leader, isRival: false)
            guard leader.session != nil else { continue }
            // The trials start first, because the rest of the chain is usually slower than the leader.
            for rival in Array(all.dropFirst(shipped.chain.count)) + Array(chain) {
                if let reason = interruption() { return (nil, reason) }
                // Once there is one rival, half of the time is kept for the rounds.
                if open.count == 1 || secondsLeft > seconds / 2 { start(rival, isRival: true) }
            }
            return (leader, timeRounds(leader))
        }
        return (nil, nil)
    }

    private func start(_ one: LitepickContender, isRival: Bool) {
        one.outcome = obstacle(to: one, isRival: isRival) ?? guarded(one, failure: "unavailable") {
            let session = try LitepickBench(shipped).start(one.step)
            (one.session, one.loadMs) = (session, session.loadMs)
            guard try session.selfCheck() == nil else { return "inaccurate" }
            if isRival && isOverBudget(session) { return "over_budget" }
            one.inputs = try session.engine.sampleInputs(for: session.engine.typical)
            if !isRival { one.fullLengthMs = try timeFullLength(session) }
            return "ok"
        }
        if one.outcome != "ok" { close(one) }
    }

    /// Returns the outcome of a contender that must not be started, or nil if it may be.
    private func obstacle(to one: LitepickContender, isRival: Bool) -> String? {
        guard let artifact = try? shipped.supported(one.step), let file = try? shipped.historyFile(one.step) else {
            return "unavailable"
        }
        let history: LitepickHistory? = one.number == shipped.chain.count - 1 ? nil : readState(file)
        let mostCrashes = one.number < shipped.chain.count ? LitepickRace.mostCrashesOfAChainStep : 1
        if history?.miss != nil { return "inaccurate" }
        if history?.ban != nil || state.crashes.filter({ $0 == one.number }).count >= mostCrashes { return "crashed" }
        return isRival && (artifact.self_check ?? []).isEmpty ? "unchecked" : nil
    }

    /// Returns the time at the full length, if `enough_ms` needs it and the rounds will not give it.
    private func timeFullLength(_ session: LitepickBench.Session) throws -> Double? {
        let engine = session.engine
        guard engine.typical.signature != engine.first.signature, shipped.plan.budgets?.enough_ms != nil else { return nil }
        let samples = try session.time(
            engine.sampleInputs(for: engine.first), seconds: LitepickRace.longestTurnSeconds,
            maxRuns: LitepickRace.mostRunsPerTurn, stop: isCancelled)
        return samples.isEmpty ? nil : LitepickRace.median(samples)
    }

    private func isOverBudget(_ session: LitepickBench.Session) -> Bool {
        let (loadMs, memoryMb) = (shipped.plan.budgets?.load_ms ?? .infinity, shipped.plan.budgets?.memory_mb ?? .infinity)
        return session.loadMs > loadMs || (session.memoryMb ?? 0) > memoryMb
    }

    /// Runs the rounds. Returns nil if they are enough for a decision, and otherwise the reason why not.
    private func timeRounds(_ leader: LitepickContender) -> String? {
        let turnSeconds = min(LitepickRace.longestTurnSeconds, seconds / Double(2 * LitepickRace.mostRounds * open.count))
        for round in 0..<LitepickRace.mostRounds {
            if open.count == 1 && round >= LitepickRace.roundsToJudgeALoser { break }
            for one in LitepickBench.order(open, round: round) {
                if let reason = interruption() {
                    return reason == "out_of_time" && round >= LitepickRace.fewestRounds ? nil : reason
                }
                one.outcome = guarded(one, failure: "failed") {
                    guard let session = one.session else { return "failed" }
                    let samples = try session.time(
                        session.engine.typical, one.inputs, seconds: turnSeconds, maxRuns: LitepickRace.mostRunsPerTurn,
                        stop: isCancelled)
                    if !samples.isEmpty { one.rounds.append(LitepickRace.median(samples)) }
                    return "ok"
                }
                if one.outcome != "ok" { close(one) }
            }
            if leader.session == nil { return "failed" }
            if isCancelled() { return "cancelled" }
            dropLosers(to: leader, roundsDue: Double(LitepickRace.fewestRounds - round - 1), turnSeconds)
        }
        return nil
    }

    /// Closes the rivals that are far behind the leader. If the rounds that a decision still needs would not fit in the
    /// time left, it also closes the slowest rivals until they do fit or only one rival remains.
    private func dropLosers(to leader: LitepickContender, roundsDue: Double, _ turnSeconds: Double) {
        for one in open.filter({ $0 !== leader }).sorted(by: { $0.typicalMs > $1.typicalMs }) {
            let roundSeconds = open.reduce(0.0) { $0 + turnSeconds + $1.typicalMs / 1000 }
            let isCrowded = open.count > 2 && roundsDue > 0 && roundsDue * roundSeconds > secondsLeft
            if isCrowded || one.isFarBehind(leader) { close(one) }
        }
    }

    /// Stores the fastest rival that beats the leader as the winner, unless the leader is fast enough already.
    private func decide(_ leader: LitepickContender) -> String {
        let isEnough = (leader.fullLengthMs ?? leader.typicalMs) <= shipped.plan.budgets?.enough_ms ?? -.infinity
        let faster = all.filter { !isEnough && $0.outcome == "ok" && $0.beats(leader) }
        let best = faster.min { $0.typicalMs < $1.typicalMs }
        (state.finished, state.winner, state.beaten) = (true, best?.number, leader.number)
        guard state.save(shipped) else { return "failed" }
        winner = best
        return best == nil ? "kept" : "adopted"
    }

    private func isCancelled() -> Bool {
        wasCancelled = wasCancelled || cancelled()
        return wasCancelled
    }

    private func interruption() -> String? {
        if isCancelled() { return "cancelled" }
        if shipped.device.isHot { return "hot" }
        if shipped.device.isSavingPower { return "power_saving" }
        return secondsLeft <= 0 ? "out_of_time" : nil
    }

    /// Returns the outcome of `work`, or `failure` if it throws. If the app dies during `work`, that counts as a crash
    /// of this contender.
    private func guarded(_ one: LitepickContender, failure: String, _ work: () throws -> String) -> String {
        state.save(shipped, running: one.number)
        return (try? releasingTemporaries(work)) ?? failure
    }

    private func close(_ one: LitepickContender) {
        guard one.session != nil else { return }
        state.save(shipped, running: one.number)
        releasingTemporaries { one.session = nil }
    }

    /// Builds the record that `tune` returns. It has no error messages, because those can contain paths.
    private func record(_ outcome: String) throws -> String {
        func rounded(_ ms: Double) -> Double { (ms * 1e4).rounded() / 1e4 }
        func orNull(_ value: Any?) -> Any { value ?? NSNull() }
        let steps = all.map { one -> [String: Any] in
            [
                "delegate": one.step.delegate, "artifact": one.step.artifact,
                "sha256": orNull(shipped.manifest.artifacts[one.step.artifact]?.sha256),
                "options": one.step.options.mapValues { orNull($0.plain) }, "outcome": one.outcome,
                "rounds_ms": one.rounds.map(rounded), "load_ms": orNull(one.loadMs.map(rounded)),
            ]
        }
        let record: [String: Any] = [
            "litepick_tuning": 1, "outcome": outcome, "source_sha256": orNull(shipped.manifest.model.source_sha256),
            "runtime": orNull(shipped.plan.runtime), "device": shipped.device.describe(),
            "winner": orNull(winner?.number), "steps": steps,
        ]
        return String(decoding: try JSONSerialization.data(withJSONObject: record, options: .sortedKeys), as: UTF8.self)
    }
}
