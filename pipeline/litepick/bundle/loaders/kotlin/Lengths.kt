// A text model's shorter signatures, which spare a short text the cost of its padding

import java.nio.ByteBuffer
import org.json.JSONObject

/** `described` is the manifest's `lengths`. The entry points are the main one and then the shorter ones of its file. */
internal class Lengths(described: JSONObject, entryPoints: List<EntryPoint>) {
    private val main = entryPoints.first()
    private val shorter = entryPoints.drop(1)
    private val input = main.inputs.first { it.name == described.getString("input") }
    private val padding = encode(floatArrayOf(described.getInt("padding").toFloat()), input.copy(shape = listOf(1))).array()
    val typical = shortestFor(described.getInt("typical_tokens"))

    /** Takes the main entry point's inputs. Returns the shortest entry point with room, and its inputs. */
    fun fit(values: Map<String, ByteBuffer>): Pair<EntryPoint, Map<String, ByteBuffer>> {
        // The main entry point reports an input that is missing or has the wrong size.
        if (values.mapValues { it.value.limit() } != main.inputs.associate { it.name to it.bytes }) return main to values
        val bytes = values.getValue(input.name)
        val lastUsed = (0 until input.bytes).lastOrNull { bytes.get(it) != padding[it % padding.size] }
        val entry = if (lastUsed == null) main else shortestFor(lastUsed / padding.size + 1)
        return entry to entry.inputs.associate { it.name to values.getValue(it.name).firstBytes(it.bytes) }
    }

    private fun shortestFor(tokens: Int) = shorter.firstOrNull { tokens <= it.inputs.first().size } ?: main
}

// The Interpreter takes a buffer's capacity for its size, so a lower limit alone would not do.
private fun ByteBuffer.firstBytes(count: Int): ByteBuffer =
    duplicate().also { (it as java.nio.Buffer).rewind().limit(count) }.slice().order(order())
