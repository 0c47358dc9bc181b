// Entry points

import org.json.JSONObject

private const val DECODE = "decode"
private val CPU_DELEGATES = setOf("cpu", "xnnpack")

/**
 * A signature that the loader calls. Most models have one. A generator has `decode` too, and a text model may have one
 * for each shorter length. It is `stateful` if a run changes what the next case of the self-check gives.
 */
internal class EntryPoint(val signature: String, described: JSONObject, val stateful: Boolean) {
    val inputs = described.tensors("inputs")
    val outputs = described.tensors("outputs")
    val cases = described.optJSONArray("self_check")?.objects().orEmpty()

    /** Converts real values to the types that the file takes. */
    fun encodeInputs(values: Map<String, FloatArray>) = requireInputs(values.keys).associate {
        it.name to encode(values.getValue(it.name), it)
    }

    fun decodeOutputs(raw: Map<String, ByteBuffer>) = outputs.associate { it.name to decode(raw.getValue(it.name), it) }

    /** Returns the inputs, after checking that `given` are their names. */
    fun requireInputs(given: Set<String>) = inputs.also {
        val names = inputs.map { input -> input.name }
        require(given == names.toSet()) { "The model's inputs are $names, not $given." }
    }
}

private fun Shipped.firstEntryPoint(artifact: JSONObject) =
    EntryPoint(model.getString("signature"), artifact, model.optBoolean("stateful"))

/**
 * Returns the entry points that a step's runtime runs. `decodeOnly` is for a step of `decode`'s own chain. A generator's
 * step on the CPU runs both, because a second interpreter would hold all the weights again.
 */
private fun Shipped.entryPointsOf(step: LitepickModel.Step, artifact: JSONObject, decodeOnly: Boolean): List<EntryPoint> {
    // The cases of `decode` are at position 0, where its cache does not matter.
    fun decode() = EntryPoint(DECODE, artifact.getJSONObject("entry_points").getJSONObject(DECODE), stateful = false)
    return when {
        decodeOnly -> listOf(decode())
        generation != null && step.delegate in CPU_DELEGATES -> listOf(firstEntryPoint(artifact), decode())
        else -> listOf(firstEntryPoint(artifact)) + shorterEntryPoints(artifact)
    }
}

/** Returns those of the model's shorter signatures that the file has, the shortest first. */
private fun Shipped.shorterEntryPoints(artifact: JSONObject): List<EntryPoint> {
    val signatures = lengths?.getJSONArray("shorter")?.objects().orEmpty().map { it.getString("signature") }
    return signatures.mapNotNull { signature ->
        artifact.optJSONObject("entry_points")?.optJSONObject(signature)?.let { EntryPoint(signature, it, stateful = false) }
    }
}
