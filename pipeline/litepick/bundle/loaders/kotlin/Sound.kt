// Sound

import kotlin.math.abs
import org.json.JSONObject

private const val MAX_CHANNELS = 8
private const val INT16_FULL_SCALE = 32768f

// Decoders and resamplers overshoot full scale a little. A float beyond this is on another scale, such as that of Short.
private const val MAX_FLOAT_SAMPLE = 4f

private fun asFloats(samples: ShortArray) = FloatArray(samples.size) { samples[it] / INT16_FULL_SCALE }

/** Mixes interleaved samples down to one channel, on the scale that `sound` gives for the input. */
private fun monoValues(samples: FloatArray, rate: Int, channels: Int, sound: JSONObject): FloatArray {
    val modelRate = sound.getInt("rate")
    require(rate == modelRate) { "The model takes $modelRate samples per second, not $rate. Resample the sound." }
    require(samples.isNotEmpty()) { "The sound has no samples." }
    require(channels in 1..MAX_CHANNELS && samples.size % channels == 0) {
        "${samples.size} samples cannot be $channels channels. Pass up to $MAX_CHANNELS channels of the same length."
    }
    require(samples.all { it.isFinite() }) { "The sound has samples that are NaN or infinite." }
    val peak = samples.maxOf { abs(it) }
    require(peak <= MAX_FLOAT_SAMPLE) {
        "The sound's floats reach $peak, and full scale is 1. Scale them, or pass a ShortArray."
    }
    val fullScale = sound.getDouble("full_scale")
    return FloatArray(samples.size / channels) { frame ->
        var sum = 0.0
        for (channel in 0 until channels) sum += samples[frame * channels + channel]
        (sum / channels * fullScale).toFloat()
    }
}

/**
 * Splits the values into parts of at most `length`, where a word is least likely to be cut.
 *
 * Each cut is in the middle of the quietest fifth of a second in the last quarter of a window, or of the last such
 * stretch if several are as quiet. The sums are of integers, so the Swift and Python loaders cut at the same places.
 */
private fun windowsOf(values: FloatArray, sound: JSONObject, length: Int) = sequence {
    val stretch = minOf(sound.getInt("rate") / 5, length / 8)
    val fullScale = sound.getDouble("full_scale")
    var start = 0
    while (values.size - start > length) {
        val first = start + length - length / 4
        val totals = LongArray(length / 4 + 1)
        for (i in 0 until length / 4) {
            totals[i + 1] = totals[i] + (abs(values[first + i]) / fullScale * INT16_FULL_SCALE).toLong()
        }
        val quietest = (totals.lastIndex - stretch downTo 0).minByOrNull { totals[it + stretch] - totals[it] } ?: 0
        val cut = first + quietest + stretch / 2
        yield(values.copyOfRange(start, cut))
        start = cut
    }
    yield(values.copyOfRange(start, values.size))
}
