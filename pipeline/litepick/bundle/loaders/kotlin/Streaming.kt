// Turning tokens into pieces of text while they are being written

// This is what a tokenizer gives for a character whose last bytes are still to come.
private const val INCOMPLETE = '\uFFFD'

/**
 * Returns the text of the tokens, and passes it to `onText` piece by piece.
 *
 * A tokenizer may change the end of its text when it sees the next token, such as to remove a space before an
 * apostrophe. So a piece is held back until one more token has left it as it was.
 */
private fun streamedText(tokens: Sequence<Int>, detokenize: (List<Int>) -> String, onText: ((String) -> Unit)?): String {
    if (onText == null) return detokenize(tokens.toList())
    val ids = ArrayList<Int>()
    var sent = ""
    var held = "" // the latest text that begins with `sent`
    var heldCount = 0
    for (token in tokens) {
        ids += token
        val text = detokenize(ids)
        if (text.endsWith(INCOMPLETE) || !text.startsWith(sent)) continue
        if (held.length > sent.length && text.startsWith(held)) {
            onText(held.removePrefix(sent))
            sent = held
        }
        held = text
        heldCount = ids.size
    }
    // If the tokenizer has changed what was sent, that cannot be taken back.
    val text = detokenize(ids).takeIf { it.startsWith(sent) } ?: (held + textAfter(heldCount, ids, detokenize))
    if (text.length > sent.length) onText(text.removePrefix(sent))
    return text
}

/** Decodes all but the first `count` ids. It starts one id earlier, since a text's first space may be dropped. */
private fun textAfter(count: Int, ids: List<Int>, detokenize: (List<Int>) -> String): String {
    val last = detokenize(listOf(ids[count - 1]))
    val text = detokenize(ids.drop(count - 1))
    return if (text.startsWith(last)) text.removePrefix(last) else detokenize(ids.drop(count))
}
