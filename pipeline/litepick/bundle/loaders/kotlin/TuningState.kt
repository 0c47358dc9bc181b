// What `tune` stores for later loads

import org.json.JSONArray
import org.json.JSONObject

// After this many timeouts the model counts as tuned. Otherwise an app would spend the whole time limit at every start.
private const val MOST_TIMEOUTS = 3

/**
 * The stored result of tuning. It refers to steps by number, counting through the chain and then the trials.
 *
 * Only `tune` writes this file, and `tune` writes no other state. So a crash during tuning never bans a step from being
 * loaded, and a load never waits for tuning's lock.
 */
private class TuningState(private val shipped: Shipped) {
    private val file = shipped.stateFile("tuning ${shipped.text}")
    private val saved = readState(file)
    val steps = shipped.chain + shipped.trials
    var finished = saved.optBoolean("finished")
    var timeouts = saved.optInt("timeouts")
    val isDone get() = finished || timeouts >= MOST_TIMEOUTS
    var winner = saved.opt("winner") as? Int
    var beaten = saved.opt("beaten") as? Int

    /** Has a step's number once for each time that the app died in that step. */
    val crashes = (saved.optJSONArray("crashes")?.items().orEmpty() + saved.opt("running"))
        .filterIsInstance<Int>().toMutableList()

    /**
     * Returns the chain with the winner, if there is one, inserted just before the step that it beat. Earlier steps
     * stay ahead. They did not start during tuning, so the winner was never compared with them.
     */
    fun chain(): List<LitepickModel.Step> {
        val step = winner?.let(steps::getOrNull) ?: return shipped.chain
        val at = beaten?.takeIf { it in shipped.chain.indices } ?: return shipped.chain
        return shipped.chain.take(at) + step + shipped.chain.drop(at)
    }

    /**
     * Writes the file, and returns whether that worked. If the app dies before the next save, that counts as a crash of
     * the step whose number is `running`.
     */
    fun save(running: Int? = null): Boolean {
        val state = JSONObject().put("finished", finished).putOpt("winner", winner).putOpt("beaten", beaten)
        state.put("timeouts", timeouts).put("crashes", JSONArray(crashes)).putOpt("running", running)
        return writeState(file, state)
    }
}
