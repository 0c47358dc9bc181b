// Timing, for `tune` and for litepick's instrumented test

import android.content.Context
import android.os.SystemClock
import java.io.Closeable
import java.nio.ByteBuffer
import java.util.concurrent.ExecutorService

private fun nowMs() = SystemClock.elapsedRealtimeNanos() / 1e6

private const val MAX_TIMED_TOKENS = 4

/**
 * Returns the milliseconds that one run takes. For a generator that is a typical text, of which a few tokens are timed
 * and stand for the others.
 */
private fun Engine.timeOnce(entry: EntryPoint, inputs: Map<String, ByteBuffer>): Double {
    val began = nowMs()
    if (generation == null) {
        run(inputs, entry)
        return nowMs() - began
    }
    val laterCalls = maxOf(generation.typicalCalls - 1, 0)
    val timedCalls = minOf(laterCalls, MAX_TIMED_TOKENS)
    var token = firstToken(inputs)
    val firstDone = nowMs()
    for (position in 1..timedCalls) token = nextToken(token, position)
    return firstDone - began + (nowMs() - firstDone) * laterCalls / maxOf(timedCalls, 1)
}

/**
 * Starts any step of a manifest in order to time it. It falls back to no other step, and it records no crashes or
 * self-checks. It reads earlier ones only to choose the step for a generator's `decode` after an accelerator. A text
 * model is run and timed at its full length.
 */
class LitepickBench internal constructor(private val shipped: Shipped) {
    /** `folder` has the same meaning as in `LitepickModel.load`. */
    @Throws(LitepickModel.LoadException::class)
    constructor(context: Context, folder: String) : this(Shipped(context, folder, null))

    val chain: List<LitepickModel.Step> get() = shipped.chain

    /** Opens the step's runtime. If the step cannot run here, it throws an error that says why. */
    fun start(step: LitepickModel.Step): Session = onNewThread { thread ->
        val phone = LitepickPhone(shipped.context)
        val memoryBefore = phone.memoryMb
        val began = nowMs()
        val engine = shipped.startForTiming(step)
        Session(step, nowMs() - began, engine, thread) { (phone.memoryMb - memoryBefore).coerceAtLeast(0.0) }
    }

    /** A step whose runtime is open. Any thread may call it. */
    class Session internal constructor(
        val step: LitepickModel.Step,
        val loadMs: Double,
        internal val engine: Engine,
        private val thread: ExecutorService,
        private val growth: () -> Double,
    ) : Closeable {
        val inputs: List<LitepickModel.Tensor> get() = engine.inputs
        val outputs: List<LitepickModel.Tensor> get() = engine.outputs

        /** How much the memory of the whole process has grown since just before this step was started. */
        val memoryMb: Double? get() = growth()

        fun run(inputs: Map<String, ByteBuffer>): Map<String, ByteBuffer> = thread.await { engine.run(inputs) }

        fun runFloats(inputs: Map<String, FloatArray>): Map<String, FloatArray> =
            thread.await { engine.runFloats(inputs) }

        /** Runs the self-check. Returns what was wrong with the outputs, or null if every case passes. */
        fun selfCheck(): String? = thread.await { linked(engine::selfCheck) }

        /**
         * Runs the model repeatedly for `seconds`, and returns the time of each run in milliseconds. A time includes
         * copying the inputs and outputs, as it does in an app. There are between `minRuns` and `maxRuns` runs, unless
         * `stop`, which is called before each run, returns true. For a generator, a time is that of a typical text.
         */
        @JvmOverloads
        fun time(
            inputs: Map<String, ByteBuffer>,
            seconds: Double,
            minRuns: Int = 1,
            maxRuns: Int = Int.MAX_VALUE,
            stop: () -> Boolean = { false },
        ): List<Double> = timeEntryPoint(engine.first, inputs, seconds, minRuns, maxRuns, stop)

        internal fun timeEntryPoint(
            entry: EntryPoint,
            inputs: Map<String, ByteBuffer>,
            seconds: Double,
            minRuns: Int,
            maxRuns: Int,
            stop: () -> Boolean,
        ): List<Double> = thread.await {
            val samples = ArrayList<Double>()
            val end = nowMs() + 1000 * seconds
            while (samples.size < maxRuns && (samples.size < minRuns || nowMs() < end) && !stop()) {
                samples += engine.timeOnce(entry, inputs)
            }
            samples
        }

        override fun close() = thread.finish(engine)
    }

    companion object {
        /**
         * Returns the items in their order for a round. Each round begins with the next item, so that heat and any
         * drift in speed affect all of them alike.
         */
        @JvmStatic
        fun <T> order(items: List<T>, round: Int): List<T> = List(items.size) { items[(it + round) % items.size] }
    }
}
