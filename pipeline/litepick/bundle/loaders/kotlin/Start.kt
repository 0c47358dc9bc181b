// Starting a step

import android.os.Build
import java.io.File
import org.json.JSONObject

private const val MOST_CRASHES = 2

/** Takes a step, and whether it is the last of its chain. */
private typealias StartStep = (LitepickModel.Step, Boolean) -> Engine

/** Starts the first step that works, and a step for `decode` too if that one needs it. Also returns those passed over. */
private fun Shipped.startChain(chain: List<LitepickModel.Step>): Pair<Engine, List<LitepickModel.Skipped>> {
    val skipped = ArrayList<LitepickModel.Skipped>()
    val engine = firstThatWorks(chain, skipped, "No step works on this device.") { step, isLast ->
        startChecked(step, isLast, decodeOnly = false).also { engine ->
            val passedOver = addSecond(engine) { second, isLastOfDecode ->
                startChecked(second, isLastOfDecode, decodeOnly = true)
            }
            skipped += passedOver.map { it.copy(reason = "for decode, ${it.reason}") }
        }
    }
    return engine to skipped
}

/** Starts a step without its self-check, and records nothing. `decode` gets the step that a load would give it. */
private fun Shipped.startForTiming(step: LitepickModel.Step): Engine = start(step, decodeOnly = false).also { engine ->
    addSecond(engine) { second, isLast ->
        if (!isLast) historyOf(second, supported(second), decodeOnly = true).ban?.let { error(it) }
        start(second, decodeOnly = true)
    }
}

/**
 * Gives an accelerator's engine a second one for `decode`, and returns the steps that were passed over. If no step works
 * for that, it closes the engine.
 */
private fun Shipped.addSecond(engine: Engine, start: StartStep): List<LitepickModel.Skipped> {
    val skipped = ArrayList<LitepickModel.Skipped>()
    if (engine.needsSecond) {
        engine.second = engine.closeOnFailure { firstThatWorks(decodeChain, skipped, "no step works for decode.", start) }
    }
    return skipped
}

/** Adds each step that fails to `skipped`. If all do, the error says `summary` and then the reasons. */
private fun firstThatWorks(
    chain: List<LitepickModel.Step>,
    skipped: MutableList<LitepickModel.Skipped>,
    summary: String,
    start: StartStep,
): Engine {
    for ((position, step) in chain.withIndex()) {
        try {
            return start(step, position == chain.lastIndex)
        } catch (failure: Exception) {
            skipped += LitepickModel.Skipped(step.delegate, failure.message ?: failure.toString())
        }
    }
    val reasons = skipped.joinToString(" ") { "${it.delegate}: ${it.reason.removeSuffix(".")}." }
    throw LitepickModel.LoadException("$summary $reasons", skipped)
}

/** Opens the step's runtime. If the step cannot run here, it throws an error that says why. */
private fun Shipped.start(step: LitepickModel.Step, decodeOnly: Boolean): Engine {
    val artifact = supported(step)
    val entryPoints = entryPointsOf(step, artifact, decodeOnly)
    return Engine(step, entryPoints, generation, lengths) { linked { openRunner(step, artifact) } }
}

/**
 * Starts a step unless it is banned, and runs the self-check unless the step has passed it before. A step is banned
 * once it has failed the self-check, or has crashed the app twice in a row while starting.
 */
private fun Shipped.startChecked(step: LitepickModel.Step, isLast: Boolean, decodeOnly: Boolean): Engine {
    val artifact = supported(step)
    val history = historyOf(step, artifact, decodeOnly)
    // The last step is tried even if it is banned. Closing the app during start-up counts as a crash, so otherwise a
    // user could leave the app with no step at all.
    if (!isLast) history.ban?.let { error(it) }
    return startWithWeightCache(step, artifact) ?: history.attempt {
        val engine = start(step, decodeOnly)
        engine.closeOnFailure {
            if (!history.checked) history.miss = linked(engine::selfCheck)
            history.miss?.let { error(it) }
        }
        history.checked = true
        engine
    }
}

/**
 * Returns the manifest's entry for the step's file. Throws unless this loader can run the step with exactly the options
 * that litepick checked.
 */
private fun Shipped.supported(step: LitepickModel.Step): JSONObject {
    val known = checkNotNull(OPTIONS_OF[step.delegate]) { "this loader has no such delegate" }
    for ((condition, wanted) in step.requires) {
        check(holds(condition, wanted)) { "it requires $condition=$wanted" }
    }
    for ((option, value) in step.options) {
        val outOfReach = (step.delegate to option) in NO_SWITCH && value != false
        check(option in known && !outOfReach) { "this loader cannot apply $option=$value" }
    }
    return checkNotNull(artifactOf(step)) { "its artifact is not listed" }
}

private inline fun <reified T> LitepickModel.Step.option(name: String): T {
    val value = options[name]
    check(value is T) { "this loader cannot apply $name=$value" }
    return value
}

/** Turns the Error that a missing library causes into an Exception, so that the next step can be tried. */
private inline fun <T> linked(work: () -> T): T = try {
    work()
} catch (missing: LinkageError) {
    throw IllegalStateException("a library is missing: $missing", missing)
}

/** Returns a key that identifies the model file, the delegate, its options and the OS build. */
private fun tokenOf(step: LitepickModel.Step, artifact: JSONObject) =
    sha256("${artifact.getString("sha256")} ${step.delegate} ${step.options.toSortedMap()} ${Build.FINGERPRINT}")

/** The folder in which a delegate keeps what it has compiled, and the key under which it does so. */
private class DelegateCache(val folder: String, val token: String)

private fun Shipped.cacheOf(step: LitepickModel.Step, artifact: JSONObject) =
    DelegateCache(File(context.codeCacheDir, "litepick").apply { mkdirs() }.path, tokenOf(step, artifact))

private fun Shipped.historyOf(step: LitepickModel.Step, artifact: JSONObject, decodeOnly: Boolean = false) =
    History(historyFile(step, artifact, decodeOnly))

private fun Shipped.historyFile(step: LitepickModel.Step, artifact: JSONObject, decodeOnly: Boolean = false): File {
    val checks = entryPointsOf(step, artifact, decodeOnly).map { it.signature to it.cases }
    return stateFile("${tokenOf(step, artifact)} $checks")
}

/** What earlier starts found out about one step, with one model file, on one OS build and app version. */
private class History(private val file: File) {
    private val saved = readState(file)
    val crashes = saved.optInt("crashes")
    var checked = saved.optBoolean("checked")
    /** What was wrong with the outputs, if the step failed its self-check. */
    var miss: String? = saved.opt("miss") as? String
    val ban get() = miss ?: "it ended the app $crashes times during start-up".takeIf { crashes >= MOST_CRASHES }

    /**
     * Saves one more crash before it calls `start`, and resets the count afterwards. The crash therefore stays on disk
     * only if the app dies inside `start`.
     */
    fun <T> attempt(start: () -> T): T {
        save(crashes + 1)
        try {
            return start()
        } finally {
            save(0)
        }
    }

    private fun save(crashes: Int) =
        writeState(file, JSONObject().put("crashes", crashes).put("checked", checked).putOpt("miss", miss))
}
