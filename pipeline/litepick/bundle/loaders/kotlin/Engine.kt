// A step whose runtime is open

import java.io.Closeable
import java.nio.ByteBuffer
import org.json.JSONObject

/** A runtime that has one file open. Create, run and close it on one thread. */
internal interface Runner : Closeable {
    /** Runs the model on inputs that the caller has rewound, and returns copies of the outputs. */
    fun run(inputs: Map<String, ByteBuffer>): Map<String, ByteBuffer>
}

/** Runs one step's open runtime, on raw tensors or on real values. */
internal class Engine(artifact: JSONObject, private val stateful: Boolean, private val open: () -> Runner) : Closeable {
    val inputs = artifact.tensors("inputs")
    val outputs = artifact.tensors("outputs")
    val cases = artifact.optJSONArray("self_check")?.objects().orEmpty()
    private var runner: Runner? = open()

    fun run(values: Map<String, ByteBuffer>): Map<String, ByteBuffer> {
        requireInputs(values.keys)
        return checkNotNull(runner) { "The model is closed." }.run(values.mapValues { it.value.rewound() })
    }

    fun runFloats(values: Map<String, FloatArray>): Map<String, FloatArray> {
        requireInputs(values.keys)
        val raw = run(inputs.associate { it.name to encode(values.getValue(it.name), it) })
        return outputs.associate { it.name to decode(raw.getValue(it.name), it) }
    }

    /** Runs the self-check. Returns what was wrong with the outputs, or null if every case passes. */
    fun selfCheck(): String? {
        for (case in cases) {
            selfCheckMiss(case, this)?.let { return it }
            if (stateful) {
                // The case has changed the model's state. The runtime is opened again, because resetVariableTensors
                // does not reset resource variables.
                close()
                runner = open()
            }
        }
        return null
    }

    /** Returns raw inputs for timing: the self-check's first case, or zeros if there is no self-check. */
    fun sampleInputs(): Map<String, ByteBuffer> = inputs.associate { input ->
        val pattern = cases.firstOrNull()?.getJSONObject("inputs")?.getJSONObject(input.name)
        input.name to if (pattern == null) zeros(input) else encode(patternValues(pattern, input), input)
    }

    override fun close() {
        runner.also { runner = null }?.close()
    }

    private fun requireInputs(given: Set<String>) {
        val names = inputs.map { it.name }
        require(given == names.toSet()) { "The model's inputs are $names, not $given." }
    }
}
