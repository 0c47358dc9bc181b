// MARK: - What `tune` stores for later loads

import Foundation

/// The stored result of tuning. It refers to steps by number, counting through the chain and then the trials.
///
/// Only `tune` writes this file, and `tune` writes no other state. So a crash during tuning never bans a step from
/// being loaded, and a load never waits for tuning's lock.
private struct LitepickTuningState: AnyThread, Codable {
    var finished = false
    var timeouts = 0
    var winner: Int?
    var beaten: Int?
    /// Has a step's number once for each time that the app died in that step.
    var crashes: [Int] = []
    private var running: Int?

    /// The model also counts as tuned after three timeouts. Otherwise an app would spend the whole time limit at every
    /// start.
    var isDone: Bool { finished || timeouts >= 3 }

    private static func file(_ shipped: LitepickShipped) -> URL { shipped.stateFile("tuning", about: shipped.manifestDigest) }

    static func read(_ shipped: LitepickShipped) -> Self {
        var state = readState(file(shipped)) ?? Self()
        if let running = state.running { state.crashes.append(running) }
        return state
    }

    /// Returns the chain with the winner, if there is one, inserted just before the step that it beat. Earlier steps
    /// stay ahead. They did not start during tuning, so the winner was never compared with them.
    func chain(of shipped: LitepickShipped) -> [LitepickModel.Step] {
        var chain = shipped.chain
        let steps = chain + shipped.trials
        if let winner, let beaten, steps.indices.contains(winner), chain.indices.contains(beaten) {
            chain.insert(steps[winner], at: beaten)
        }
        return chain
    }

    /// Writes the file, and returns whether that worked. If the app dies before the next save, that counts as a crash
    /// of the step whose number is `running`.
    @discardableResult
    mutating func save(_ shipped: LitepickShipped, running: Int? = nil) -> Bool {
        self.running = running
        return writeState(self, to: Self.file(shipped))
    }
}
