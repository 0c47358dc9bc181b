// The self-check

import kotlin.math.round
import kotlin.math.sqrt
import org.json.JSONObject

/** Runs one case of the self-check. Returns what was wrong with the outputs, or null if they pass. */
private fun selfCheckMiss(case: JSONObject, entry: EntryPoint, engine: Engine): String? {
    val patterns = case.getJSONObject("inputs")
    val inputs = entry.inputs.associate { it.name to patternValues(patterns.getJSONObject(it.name), it) }
    for ((name, values) in engine.runFloats(inputs, entry)) {
        val expected = case.getJSONObject("outputs").optJSONObject(name) ?: continue
        if (!values.all { it.isFinite() }) return "the self-check got values that are not finite in $name"
        val wanted = expected.getJSONArray("values")
        val errors = expected.getJSONArray("positions").ints().mapIndexed { i, at -> values[at] - wanted.getDouble(i) }
        val error = sqrt(errors.map { it * it }.average())
        val tolerance = expected.getDouble("tolerance")
        if (error > tolerance) return "the self-check missed $name by ${error.toFloat()}; the tolerance is $tolerance"
    }
    return null
}

/**
 * Returns a synthetic input, which is a small grid of pseudo-random values stretched over the input's shape. The
 * Kotlin, Swift and Python loaders compute exactly the same values.
 */
private fun patternValues(pattern: JSONObject, input: LitepickModel.Tensor): FloatArray {
    val seed = pattern.getInt("seed")
    val grid = pattern.getJSONArray("grid").ints()
    val low = pattern.getDouble("low")
    val high = pattern.getDouble("high")
    val whole = pattern.optBoolean("whole")
    val size = input.size
    return FloatArray(size) { position ->
        var cell = 0
        var stride = size
        input.shape.forEachIndexed { axis, length ->
            stride /= length
            cell = cell * grid[axis] + ((position / stride % length).toLong() * grid[axis] / length).toInt()
        }
        var mixed = (cell + seed) * 0x9E3779B1.toInt()
        mixed = (mixed xor (mixed ushr 15)) * 0x85EBCA77.toInt()
        val unit = ((mixed xor (mixed ushr 13)).toLong() and 0xFFFFFFFF) / 4294967296.0
        val value = low + (high - low) * unit
        (if (whole) round(value) else value).toFloat()
    }
}
