// A generator's loop

import java.util.concurrent.ExecutorService
import org.json.JSONObject

/** The manifest's description of the loop. */
internal class Generation(described: JSONObject) {
    val context = described.getJSONArray("context").items().map { it.toString() }
    val prefixLength = described.getInt("prefix_length")
    val endTokens = described.getJSONArray("end_tokens").ints()
    val maxTokens = described.getInt("max_tokens")
    val typicalCalls = prefixLength + described.getInt("typical_tokens")
}

/** Does the work of one call of `generate`. It runs on the caller's thread, and hands each inference to `thread`. */
private class TextWriter(
    private val engine: Engine,
    private val thread: ExecutorService,
    private val detokenize: (List<Int>) -> String,
    maxTokens: Int?,
    private val cancelled: () -> Boolean,
    private val onText: ((String) -> Unit)?,
) {
    private val generation = checkNotNull(engine.generation)
    private val maxCalls = generation.prefixLength + (maxTokens ?: generation.maxTokens)
    private var hasStopped = false

    init {
        require(maxTokens == null || maxTokens in 1..generation.maxTokens) {
            "The model can write 1 to ${generation.maxTokens} tokens, so maxTokens cannot be $maxTokens."
        }
    }

    fun text(inputs: Map<String, FloatArray>) = streamedText(tokens(inputs), detokenize, onText)

    /** Returns the texts of the windows, without their outer whitespace and with a space between them. */
    fun transcript(windows: Sequence<Map<String, FloatArray>>): String {
        val transcript = StringBuilder()
        for (inputs in windows) {
            val separator = if (transcript.isEmpty()) "" else " "
            fun stripped(ids: List<Int>) = detokenize(ids).trim().let { if (it.isEmpty()) it else separator + it }
            transcript.append(streamedText(tokens(inputs), ::stripped, onText))
            if (hasStopped) break
        }
        return transcript.toString()
    }

    private fun tokens(inputs: Map<String, FloatArray>) = sequence {
        var token = 0
        for (position in 0 until maxCalls) {
            // The thread is shut down if a callback has closed the model.
            hasStopped = cancelled() || Thread.currentThread().isInterrupted || thread.isShutdown
            if (hasStopped) break
            token = thread.await {
                if (position == 0) engine.firstToken(engine.first.encodeInputs(inputs)) else engine.nextToken(token, position)
            }
            if (position < generation.prefixLength) continue
            if (token in generation.endTokens) break
            yield(token)
        }
    }
}
