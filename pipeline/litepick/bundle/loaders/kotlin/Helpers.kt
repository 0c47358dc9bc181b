// Small helpers

import java.io.Closeable
import java.io.File
import java.io.FileOutputStream
import java.io.InputStream
import java.nio.ByteBuffer
import java.security.MessageDigest
import java.util.concurrent.Callable
import java.util.concurrent.ExecutionException
import java.util.concurrent.ExecutorService
import java.util.concurrent.Executors
import org.json.JSONArray
import org.json.JSONObject

/**
 * Calls `open` on a new thread, which the engine then keeps. Each engine needs a thread of its own, because the GPU's
 * OpenGL backend runs only on the thread that created it.
 */
private fun <T> onNewThread(open: (ExecutorService) -> T): T {
    val thread = Executors.newSingleThreadExecutor {
        // Otherwise the thread would inherit a background caller's low priority, and so run on the slow cores.
        Thread(it, "litepick").apply { isDaemon = true }.apply { priority = Thread.NORM_PRIORITY }
    }
    try {
        return thread.await { open(thread) }
    } catch (failure: Throwable) {
        thread.shutdown()
        throw failure
    }
}

/**
 * Runs `work` on this executor and waits for its result. An interrupt does not end the wait, because native code cannot
 * be interrupted and whatever it opens must be closed. The caller's interrupt flag is set again afterwards.
 */
private fun <T> ExecutorService.await(work: () -> T): T {
    check(!isShutdown) { "The model is closed." }
    val result = submit(Callable(work))
    var interrupted = false
    try {
        while (true) {
            try {
                return result.get()
            } catch (later: InterruptedException) {
                interrupted = true
            }
        }
    } catch (wrapped: ExecutionException) {
        throw wrapped.cause ?: wrapped
    } finally {
        if (interrupted) Thread.currentThread().interrupt()
    }
}

private fun ExecutorService.finish(engine: Engine): Unit = synchronized(engine) {
    if (isShutdown) return
    try {
        await(engine::close)
    } finally {
        shutdown()
    }
}

private inline fun <T> Closeable?.closeOnFailure(work: () -> T): T = try {
    work()
} catch (failure: Throwable) {
    this?.close()
    throw failure
}

// This calls Buffer's rewind(), because older versions of Android lack ByteBuffer's own.
private fun ByteBuffer.rewound() = also { (it as java.nio.Buffer).rewind() }

/** Returns an empty object if the file is missing or damaged. The model must still load then, as on a full disk. */
private fun readState(file: File) = runCatching { JSONObject(file.readText()) }.getOrElse { JSONObject() }

private fun writeState(file: File, state: JSONObject) = runCatching {
    file.parentFile?.mkdirs()
    val draft = File("$file.draft")
    FileOutputStream(draft).use {
        it.write(state.toString().toByteArray())
        // A faulty driver may crash the whole phone, not just the app.
        it.fd.sync()
    }
    draft.renameTo(file)
}.getOrDefault(false)

private fun sha256(text: String) = sha256(text.byteInputStream())

private fun sha256(stream: InputStream): String {
    val digest = MessageDigest.getInstance("SHA-256")
    val block = ByteArray(1 shl 16)
    generateSequence { stream.read(block).takeIf { it >= 0 } }.forEach { digest.update(block, 0, it) }
    return digest.digest().joinToString("") { "%02x".format(it) }
}

private fun JSONArray.items(): List<Any> = List(length()) { get(it) }

private fun JSONArray.objects() = List(length()) { getJSONObject(it) }

private fun JSONArray.ints() = List(length()) { getInt(it) }

private fun JSONObject.entries(): Map<String, Any?> =
    keys().asSequence().associateWith { if (isNull(it)) null else get(it) }
