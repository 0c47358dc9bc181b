// A step whose runtime is open

import java.io.Closeable
import java.nio.ByteBuffer
import org.json.JSONObject

/** A runtime that has one file open. Create, run and close it on one thread. The caller rewinds the inputs. */
internal interface Runner : Closeable {
    /** Takes every input, and returns a copy of every output. */
    fun run(entry: EntryPoint, inputs: Map<String, ByteBuffer>): Map<String, ByteBuffer>

    /**
     * Runs with as little copying as it can. Inputs of `decode` that are left out keep their values. Only `outputs` need
     * be read, and they are valid until the entry point is run again or the runtime is closed.
     */
    fun runInPlace(entry: EntryPoint, inputs: Map<String, ByteBuffer>, outputs: List<String>) = run(entry, inputs)
}

/** Runs one step's open runtime, on raw tensors or on real values. */
internal class Engine(
    val step: LitepickModel.Step,
    private val entryPoints: List<EntryPoint>,
    val generation: Generation?,
    describedLengths: JSONObject?,
    private val open: () -> Runner,
) : Closeable {
    val first = entryPoints.first()
    val inputs get() = first.inputs
    val outputs get() = first.outputs

    // A model with a type that only `run` takes is run at its full length.
    private val lengths =
        describedLengths?.takeIf { inputs.all { it.dtype in BYTES_OF } }?.let { Lengths(it, entryPoints) }

    /** The entry point for a typical input. */
    val typical = lengths?.typical ?: first
    private var runner: Runner? = open()
    private val openRunner get() = checkNotNull(runner) { "The model is closed." }

    /** Runs `decode` after an accelerator, and is closed with this engine. */
    var second: Engine? = null
    val needsSecond get() = generation != null && entryPoints.last().signature != DECODE

    /** The engine that runs a generator's `decode`. */
    val decoder get() = second ?: this

    fun run(values: Map<String, ByteBuffer>, entry: EntryPoint = first): Map<String, ByteBuffer> {
        entry.requireInputs(values.keys)
        return openRunner.run(entry, values.mapValues { it.value.rewound() })
    }

    fun runFloats(values: Map<String, FloatArray>, entry: EntryPoint = first): Map<String, FloatArray> =
        entry.decodeOutputs(run(entry.encodeInputs(values), entry))

    /** Takes the first entry point's inputs, and runs it or a shorter one that has room for them. */
    fun runShortest(values: Map<String, ByteBuffer>): Map<String, ByteBuffer> {
        val (entry, fitted) = lengths?.fit(values) ?: (first to values)
        return run(fitted, entry)
    }

    fun runShortestOnFloats(values: Map<String, FloatArray>) = first.decodeOutputs(runShortest(first.encodeInputs(values)))

    /** Begins a generator's text: runs the first entry point, and then `decode` at position 0. */
    fun firstToken(values: Map<String, ByteBuffer>): Int {
        val names = checkNotNull(generation).context
        val wanted = outputs.map { it.name }.filter { it in names }
        val known = values + openRunner.runInPlace(first, values.mapValues { it.value.rewound() }, wanted)
        return decoder.runDecode(0, 0, names.associateWith { known.getValue(it).rewound() })
    }

    /** Continues the text. The context and the cache are still in the runtime. */
    fun nextToken(token: Int, position: Int) = decoder.runDecode(token, position, emptyMap())

    /** Runs the self-check. Returns what was wrong with the outputs, or null if every case passes. */
    fun selfCheck(): String? {
        for (entry in entryPoints) for (case in entry.cases) {
            selfCheckMiss(case, entry, this)?.let { return it }
            if (entry.stateful) {
                // The case has changed the model's state. The runtime is opened again, because resetVariableTensors
                // does not reset resource variables.
                closeRunner()
                runner = open()
            }
        }
        return second?.selfCheck()
    }

    /** Returns raw inputs for timing: the self-check's first case, or zeros if there is no self-check. */
    fun sampleInputs(entry: EntryPoint): Map<String, ByteBuffer> = entry.inputs.associate { input ->
        val pattern = entry.cases.firstOrNull()?.getJSONObject("inputs")?.getJSONObject(input.name)
        input.name to if (pattern == null) zeros(input) else encode(patternValues(pattern, input), input)
    }

    override fun close() {
        second.use { closeRunner() }
    }

    private fun closeRunner() {
        runner.also { runner = null }?.close()
    }

    private fun runDecode(token: Int, position: Int, context: Map<String, ByteBuffer>): Int {
        val entry = entryPoints.last()
        val changing = mapOf("token" to token, "position" to position).mapValues { (name, value) ->
            encode(floatArrayOf(value.toFloat()), entry.inputs.first { it.name == name }).rewound()
        }
        val output = entry.outputs.first { it.name == "next_token" }
        val results = openRunner.runInPlace(entry, changing + context, listOf(output.name))
        return decode(results.getValue(output.name), output).single().toInt()
    }
}
