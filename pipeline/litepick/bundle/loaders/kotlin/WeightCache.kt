// LiteRT 2: XNNPACK's weight cache, a file of packed weights which all signatures share and later loads only map

import com.google.ai.edge.litert.Accelerator
import com.google.ai.edge.litert.CompiledModel
import java.io.File
import java.io.IOException
import java.io.RandomAccessFile
import java.util.UUID
import java.util.zip.CRC32
import org.json.JSONObject

// Fewer weights are packed as quickly as a cache is checked and opened.
private const val MIN_BYTES_TO_CACHE = 4 shl 20
// 4-bit weights may be packed as floats.
private const val MAX_CACHE_GROWTH = 8
// This file holds the path of the bundle whose cache is beside it.
private const val OWNER_FILE = "bundle"

/** Returns the step's engine, which has passed the self-check, or null if the step must do without a cache. */
private fun Shipped.startWithWeightCache(step: LitepickModel.Step, artifact: JSONObject): Engine? =
    if (step.delegate == "xnnpack") WeightCache(this, step, artifact).start() else null

/**
 * The cache of one step. Each bundle has a folder for it, which holds only the newest cache.
 *
 * XNNPACK does not check that the file belongs to the model or that its weights are whole, and it ends the app if a write
 * fails. So a cache is built under another name, passes the self-check, and is then named after its checksum.
 */
private class WeightCache(private val shipped: Shipped, private val step: LitepickModel.Step, private val artifact: JSONObject) {
    private val owner = shipped.file("").path
    // Android leaves this folder out of backups, and empties it when the app or the OS is updated.
    private val folder = File(shipped.context.codeCacheDir, "litepick/xnnpack-caches/${sha256(owner)}")
    private val entryPoints = shipped.entryPointsOf(step, artifact, decodeOnly = false)
    private val bytes = artifact.optLong("bytes")
    private val historyFile = shipped.stateFile("weight cache ${shipped.historyFile(step, artifact).name}")
    private val key = historyFile.name

    // Only a self-check can vouch for a new cache. XNNPACK ends the app if it is to cache weights that it converts to fp16.
    private val isUseful = entryPoints.size * bytes >= MIN_BYTES_TO_CACHE && !shipped.needsInterpreter(artifact) &&
        !artifact.optBoolean("fp16_arithmetic") && entryPoints.first().let { it.cases.isNotEmpty() && !it.stateful }

    /** The cache has a history of its own. So its crashes and failures ban the cache, and never the step. */
    fun start(): Engine? {
        val history = History(historyFile)
        if (!isUseful || history.crashes > 0 || history.ban != null) clear()
        if (!isUseful || history.ban != null) return null
        return history.attempt {
            try {
                linked { openExisting() ?: build() }
            } catch (failure: Exception) {
                clear()
                // The disk may have room at the next load.
                if (failure !is IOException) history.miss = failure.toString()
                null
            }
        }
    }

    private fun open(cache: File) = Engine(step, entryPoints, null, shipped.lengths) {
        val options = CompiledModel.Options(Accelerator.CPU)
        options.cpuOptions = CompiledModel.CpuOptions(step.option<Int>("threads"), xnnPackWeightCachePath = cache.path)
        CompiledRunner(shipped, artifact, shipped.file(artifact.getString("path")), null, options)
    }

    private fun openExisting() =
        folder.listFiles()?.firstOrNull { it.name.startsWith(key) && it.name == "$key-${checksum(it)}" }?.let(::open)

    private fun build(): Engine? {
        clear()
        clearThoseOfDeletedBundles()
        folder.mkdirs()
        File(folder, OWNER_FILE).writeText(owner)
        if (folder.usableSpace < MAX_CACHE_GROWTH * bytes) return null
        // Another process of the app may be building too.
        val draft = File(folder, "draft-${UUID.randomUUID()}")
        // The runtime that writes the file is closed, so that the self-check reads it as later loads will.
        open(draft).close()
        val engine = open(draft)
        return engine.closeOnFailure {
            engine.selfCheck()?.let { error(it) }
            RandomAccessFile(draft, "r").use { it.fd.sync() }
            draft.renameTo(File(folder, "$key-${checksum(draft)}"))
            engine
        }
    }

    /** A runtime that has a cache open keeps it, because the file is only unlinked. */
    private fun clear() = folder.deleteRecursively()

    /** Only a bundle on disk can be deleted. One among the assets changes only with an update of the app. */
    private fun clearThoseOfDeletedBundles() = folder.parentFile?.listFiles()?.forEach { other ->
        val path = runCatching { File(other, OWNER_FILE).readText() }.getOrDefault("")
        if (path.startsWith("/") && !File(path).exists()) other.deleteRecursively()
    }
}

private fun checksum(file: File): Long {
    val crc = CRC32()
    file.forEachBlock(1 shl 16) { block, size -> crc.update(block, 0, size) }
    return crc.value
}
