// Text

import org.json.JSONObject

// The inputs pass through floats, which hold every whole number up to this one exactly.
private const val MAX_TOKEN_ID = 1L shl 24

/** Throws if the app's tokenizer does not give the manifest's ids for its test sentences. */
private fun checkTokenizer(tokenizer: LitepickModel.Tokenizer, text: JSONObject) {
    for (check in text.getJSONArray("checks").objects()) {
        val sentence = check.getString("text")
        val expected = check.getJSONArray("ids").ints().map(Int::toLong)
        val ids = tokenizer.encode(sentence).toList()
        if (ids != expected) {
            throw LitepickModel.LoadException(
                "The tokenizer turns '$sentence' into $ids, and the model needs $expected. " +
                    "Give it the bundle's tokenizer.json, and turn off its special tokens, padding and truncation."
            )
        }
    }
}

/** Throws if the app's detokenizer does not give the manifest's test sentences for their ids. */
private fun checkDetokenizer(detokenizer: LitepickModel.Detokenizer, generation: JSONObject) {
    for (check in generation.getJSONArray("checks").objects()) {
        val ids = check.getJSONArray("ids").ints()
        val expected = check.getString("text")
        val sentence = detokenizer.textOf(ids)
        if (sentence != expected) {
            throw LitepickModel.LoadException(
                "The detokenizer turns $ids into '$sentence', and the model means '$expected'. " +
                    "Give it the bundle's tokenizer.json, and have it skip special tokens and leave spaces as they are."
            )
        }
    }
}

private fun LitepickModel.Detokenizer.textOf(ids: List<Int>) = decode(LongArray(ids.size) { ids[it].toLong() })

/** Returns the ids, the mask and the type ids, each with `length` values, for the inputs that the model has. */
private fun textValues(
    texts: List<String>,
    tokenizer: LitepickModel.Tokenizer,
    text: JSONObject,
    length: Int,
    mayCut: Boolean,
): Map<String, FloatArray> {
    val uncut = texts.map { if (it.isBlank()) emptyList() else tokenizer.encode(it).toList() }
    require(uncut.none { it.isEmpty() }) { "The text is empty, or has only characters that the tokenizer drops." }
    val template = text.getJSONArray("template").objects()
    val counts = uncut.map { it.size }
    val room = length - template.count { it.isNull("text") }
    require(mayCut || counts.sum() <= room) {
        "The prompt has ${counts.sum()} tokens, and the model has room for $room. " +
            "Shorten it, or build the model with a greater length in model.shapes."
    }
    val keptCounts = keptCounts(counts, room)
    val tokens = uncut.zip(keptCounts) { ids, kept ->
        if (text.getString("truncation_side") == "left") ids.takeLast(kept) else ids.take(kept)
    }

    val ids = ArrayList<Long>()
    val typeIds = ArrayList<Long>()
    for (piece in template) {
        val pieceIds = if (piece.isNull("text")) listOf(piece.getLong("token")) else tokens[piece.getInt("text")]
        ids += pieceIds
        typeIds += pieceIds.map { piece.getLong("type_id") }
    }
    require(ids.all { it in 0..MAX_TOKEN_ID }) { "The tokenizer gave an id that is not within 0 to $MAX_TOKEN_ID." }

    val start = if (text.getString("padding_side") == "left") length - ids.size else 0
    fun padded(values: List<Long>, padding: Long) =
        FloatArray(length) { (values.getOrNull(it - start) ?: padding).toFloat() }
    val values = mutableMapOf(text.getString("ids_input") to padded(ids, text.getLong("pad_id")))
    (text.opt("mask_input") as? String)?.let { name -> values[name] = padded(ids.map { 1L }, 0) }
    (text.opt("type_ids_input") as? String)?.let { name -> values[name] = padded(typeIds, 0) }
    return values
}

/**
 * Returns how many tokens each text keeps, so that together they have at most `room`.
 *
 * In a pair, the shorter text gets up to half of the room, and the longer text gets the remainder. Of two texts of the
 * same length, the first counts as the shorter. The tokenizers library calls this `longest_first`.
 */
private fun keptCounts(counts: List<Int>, room: Int): List<Int> {
    if (counts.size == 1) return listOf(minOf(counts[0], room))
    val (first, second) = counts
    val shorter = minOf(first, second, room / 2)
    val longer = minOf(maxOf(first, second), room - shorter)
    return if (first <= second) listOf(shorter, longer) else listOf(longer, shorter)
}
