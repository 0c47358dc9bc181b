// Tuning

import java.util.concurrent.atomic.AtomicBoolean
import kotlin.math.round
import kotlin.math.sqrt
import org.json.JSONArray
import org.json.JSONObject

private const val MOST_ROUNDS = 20
// With fewer rounds, even winning all of them could be luck.
private const val FEWEST_ROUNDS = 7
private const val ROUNDS_TO_JUDGE_A_LOSER = 3
private const val LONGEST_TURN_SECONDS = 0.25
private const val MOST_RUNS_PER_TURN = 50
// A rival wins a round if it needs less than this share of the leader's time. The margin is there because two starts of
// the same step can differ by several percent.
private const val WINNING_RATIO = 0.9
// A trial is given up after one crash. The chain's steps are known to work, so their crashes are more likely kills.
private const val MOST_CRASHES_OF_A_CHAIN_STEP = 3

private val TUNING = AtomicBoolean()

/**
 * Each step of the chain and each trial is a contender. The leader is the contender that a load would use without
 * tuning, and the others are its rivals. In each round, every open contender takes one short turn of running the model.
 * A contender's `rounds` has the median time of each of its turns, in milliseconds. A text model with several lengths
 * runs at its typical length.
 */
private class Contender(val number: Int, val step: LitepickModel.Step) {
    var outcome = "not_tried"
    var session: LitepickBench.Session? = null
    var loadMs: Double? = null
    val rounds = ArrayList<Double>()

    /** This is known only for a leader whose turns are at a shorter length. */
    var fullLengthMs: Double? = null

    /**
     * Applies a sign test to the rounds that both ran. By chance, n rounds give n/2 wins with a standard deviation of
     * sqrt(n)/2. This asks for 2.5 deviations more, which luck gives about once in a hundred times.
     */
    fun beats(leader: Contender): Boolean {
        val wins = rounds.zip(leader.rounds) { ours, theirs -> ours < WINNING_RATIO * theirs }
        return wins.size >= FEWEST_ROUNDS && wins.count { it } >= wins.size / 2.0 + 1.25 * sqrt(wins.size.toDouble())
    }

    /** Says whether even its best round was much slower than the leader. Few rounds call for a wider gap. */
    fun isFarBehind(leader: Contender) =
        rounds.sorted().first() > median(leader.rounds) * if (rounds.size < ROUNDS_TO_JUDGE_A_LOSER) 3.0 else 1.5
}

private fun median(values: List<Double>) = values.sorted().let { (it[(it.size - 1) / 2] + it[it.size / 2]) / 2 }

private class Tuner(private val shipped: Shipped, private val seconds: Double, private val cancelled: () -> Boolean) {
    private val deadline = nowMs() + 1000 * seconds
    private val caller = Thread.currentThread()
    private val phone = LitepickPhone(shipped.context)
    private val all = (shipped.chain + shipped.trials).mapIndexed(::Contender)
    private val open get() = all.filter { it.session != null }
    private val secondsLeft get() = (deadline - nowMs()) / 1000
    // This is lazy so that the file is read only after `tune` has made sure that no other tuning is running.
    private val state by lazy { TuningState(shipped) }
    private var winner: Contender? = null
    private var wasCancelled = false

    fun tune(): String {
        // Two tunings at once would slow each other down, and mistake each other's attempts for crashes.
        if (!TUNING.compareAndSet(false, true)) return record("busy")
        try {
            interruption()?.let { return record(it) }
            // If nothing can be saved, a step that crashes would crash again at every call, so none is tried.
            val outcome = if (state.save()) race() else "failed"
            if (outcome == "out_of_time") {
                state.timeouts += 1
                state.save()
            }
            return record(outcome)
        } finally {
            TUNING.set(false)
        }
    }

    /** Starts the contenders, times them and closes them. Returns the outcome of the whole tuning. */
    private fun race(): String {
        var leader: Contender? = null // the first step of the chain that starts
        val ending: String?
        try {
            val waiting = all.toMutableList()
            while (waiting.isNotEmpty()) {
                interruption()?.let { return it }
                // Once there is a leader, the trials start first, because the rest of the chain is usually slower.
                val next = waiting.firstOrNull { leader != null && it.number >= shipped.chain.size } ?: waiting.first()
                if (leader == null && next.number >= shipped.chain.size) break
                waiting -= next
                // Once there is one rival, half of the time is kept for the rounds.
                if (open.size <= 1 || secondsLeft > seconds / 2) start(next, isRival = leader != null)
                leader = leader ?: next.takeIf { it.session != null }
            }
            ending = timeRounds(leader ?: return "failed")
        } finally {
            open.forEach(::close)
            state.crashes.removeAll(all.filter { it.outcome == "ok" }.map { it.number }.toSet())
            state.save()
        }
        return ending ?: decide(checkNotNull(leader))
    }

    private fun start(one: Contender, isRival: Boolean) {
        one.outcome = "unavailable"
        val artifact = runCatching { shipped.supported(one.step) }.getOrElse { return }
        val history = shipped.historyOf(one.step, artifact).takeUnless { one.number == shipped.chain.lastIndex }
        val mostCrashes = if (one.number < shipped.chain.size) MOST_CRASHES_OF_A_CHAIN_STEP else 1
        one.outcome = when {
            history?.miss != null -> "inaccurate"
            history?.ban != null || state.crashes.count { it == one.number } >= mostCrashes -> "crashed"
            isRival && (artifact.optJSONArray("self_check")?.length() ?: 0) == 0 -> "unchecked"
            else -> guarded(one, failure = "unavailable") {
                val session = LitepickBench(shipped).start(one.step)
                one.session = session
                one.loadMs = session.loadMs
                when {
                    session.selfCheck() != null -> "inaccurate"
                    isRival && isOverBudget(session) -> "over_budget"
                    else -> "ok".also { if (!isRival) one.fullLengthMs = timeFullLength(session) }
                }
            }
        }
        if (one.outcome != "ok") close(one)
    }

    /** Returns the time at the full length, if `enough_ms` needs it and the rounds will not give it. */
    private fun timeFullLength(session: LitepickBench.Session): Double? {
        val engine = session.engine
        if (engine.typical === engine.first || budget("enough_ms").isNaN()) return null
        val samples = session.time(engine.sampleInputs(engine.first), LONGEST_TURN_SECONDS, 1, MOST_RUNS_PER_TURN, ::isCancelled)
        return samples.takeIf { it.isNotEmpty() }?.let(::median)
    }

    private fun isOverBudget(session: LitepickBench.Session) =
        session.loadMs > budget("load_ms") || (session.memoryMb ?: 0.0) > budget("memory_mb")

    /** Returns the manifest's budget of that name. If it has none, the result is NaN, so every comparison is false. */
    private fun budget(name: String) = shipped.plan.optJSONObject("budgets")?.optDouble(name) ?: Double.NaN

    /** Runs the rounds. Returns null if they are enough for a decision, and otherwise the reason why not. */
    private fun timeRounds(leader: Contender): String? {
        val turnSeconds = minOf(LONGEST_TURN_SECONDS, seconds / (2 * MOST_ROUNDS * open.size))
        val inputs = open.associateWith { one ->
            runCatching { one.session?.engine?.let { it.sampleInputs(it.typical) } }.getOrNull().orEmpty()
        }
        for (round in 0 until MOST_ROUNDS) {
            if (open.size == 1 && round >= ROUNDS_TO_JUDGE_A_LOSER) break
            for (one in LitepickBench.order(open, round)) {
                interruption()?.let { return it.takeUnless { it == "out_of_time" && round >= FEWEST_ROUNDS } }
                one.outcome = guarded(one, failure = "failed") {
                    val session = checkNotNull(one.session)
                    val samples = session.timeEntryPoint(
                        session.engine.typical, inputs.getValue(one), turnSeconds, 1, MOST_RUNS_PER_TURN, ::isCancelled
                    )
                    if (samples.isNotEmpty()) one.rounds += median(samples)
                    "ok"
                }
                if (one.outcome != "ok") close(one)
            }
            if (leader.session == null) return "failed"
            if (isCancelled()) return "cancelled"
            dropLosers(leader, FEWEST_ROUNDS - round - 1, turnSeconds)
        }
        return null
    }

    /**
     * Closes the rivals that are far behind the leader. If the rounds that a decision still needs would not fit in the
     * time left, it also closes the slowest rivals until they do fit or only one rival remains.
     */
    private fun dropLosers(leader: Contender, roundsDue: Int, turnSeconds: Double) {
        for (one in (open - leader).sortedByDescending { median(it.rounds) }) {
            val roundSeconds = open.sumOf { turnSeconds + median(it.rounds) / 1000 }
            val isCrowded = open.size > 2 && roundsDue > 0 && roundsDue * roundSeconds > secondsLeft
            if (isCrowded || one.isFarBehind(leader)) close(one)
        }
    }

    /** Stores the fastest rival that beats the leader as the winner, unless the leader is fast enough already. */
    private fun decide(leader: Contender): String {
        val isEnough = (leader.fullLengthMs ?: median(leader.rounds)) <= budget("enough_ms")
        val best = all.filter { !isEnough && it.outcome == "ok" && it.beats(leader) }.minByOrNull { median(it.rounds) }
        state.finished = true
        state.winner = best?.number
        state.beaten = leader.number
        if (!state.save()) return "failed"
        winner = best
        return if (best == null) "kept" else "adopted"
    }

    private fun isCancelled(): Boolean {
        wasCancelled = wasCancelled || caller.isInterrupted || cancelled()
        return wasCancelled
    }

    private fun interruption() = when {
        isCancelled() -> "cancelled"
        phone.isHot -> "hot"
        phone.isSavingPower -> "power_saving"
        secondsLeft <= 0 -> "out_of_time"
        else -> null
    }

    /**
     * Returns the outcome of `work`, or `failure` if it throws. If the app dies during `work`, that counts as a crash
     * of this contender.
     */
    private fun guarded(one: Contender, failure: String, work: () -> String): String {
        state.save(running = one.number)
        return try {
            work()
        } catch (ignored: Exception) {
            failure
        } catch (ignored: OutOfMemoryError) {
            failure
        }
    }

    private fun close(one: Contender) {
        val session = one.session ?: return
        one.session = null
        one.outcome = guarded(one, failure = "failed") { one.outcome.also { session.close() } }
    }

    /** Builds the record that `tune` returns. It has no error messages, because those can contain paths. */
    private fun record(outcome: String): String {
        fun rounded(ms: Double) = round(ms * 1e4) / 1e4
        val steps = all.map {
            JSONObject()
                .put("delegate", it.step.delegate)
                .put("artifact", it.step.artifact)
                .put("sha256", shipped.artifactOf(it.step)?.optString("sha256"))
                .put("options", JSONObject(it.step.options.mapValues { option -> option.value ?: JSONObject.NULL }))
                .put("outcome", it.outcome)
                .put("rounds_ms", JSONArray(it.rounds.map(::rounded)))
                .put("load_ms", it.loadMs?.let(::rounded) ?: JSONObject.NULL)
        }
        return JSONObject()
            .put("litepick_tuning", 1)
            .put("outcome", outcome)
            .put("source_sha256", shipped.model.opt("source_sha256"))
            .put("runtime", shipped.plan.opt("runtime") ?: JSONObject.NULL)
            .put("device", phone.describe())
            .put("winner", winner?.number ?: JSONObject.NULL)
            .put("steps", JSONArray(steps))
            .toString()
    }
}
