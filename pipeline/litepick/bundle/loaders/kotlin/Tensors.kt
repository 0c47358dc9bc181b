// Tensors

import java.nio.ByteBuffer
import java.nio.ByteOrder
import kotlin.math.round
import org.json.JSONObject

private val BYTES_OF =
    mapOf("float32" to 4, "int64" to 8, "int32" to 4, "int16" to 2, "int8" to 1, "uint8" to 1, "bool" to 1)

private val LitepickModel.Tensor.size get() = shape.fold(1, Int::times)
private val LitepickModel.Tensor.width get() = requireNotNull(BYTES_OF[dtype]) { "$name is $dtype: use run()." }

/** The tensor's size in bytes. For a type that only `run` takes, such as float16, the name gives the bits. */
private val LitepickModel.Tensor.bytes get() = size * (BYTES_OF[dtype] ?: (dtype.filter(Char::isDigit).toInt() / 8))

private fun zeros(tensor: LitepickModel.Tensor) = ByteBuffer.allocate(tensor.bytes).order(ByteOrder.nativeOrder())

private fun JSONObject.tensors(key: String) = getJSONArray(key).objects().map(::tensorOf)

private fun tensorOf(spec: JSONObject): LitepickModel.Tensor {
    val quantization = spec.optJSONObject("quantization")
    return LitepickModel.Tensor(
        spec.getString("name"), spec.getJSONArray("shape").ints(), spec.getString("dtype"),
        quantization?.getDouble("scale"), quantization?.getInt("zero_point") ?: 0,
    )
}

private fun encode(values: FloatArray, tensor: LitepickModel.Tensor): ByteBuffer {
    require(values.size == tensor.size) { "The input ${tensor.name} has ${tensor.size} values, not ${values.size}." }
    val buffer = ByteBuffer.allocate(values.size * tensor.width).order(ByteOrder.nativeOrder())
    if (tensor.dtype == "float32") return buffer.apply { asFloatBuffer().put(values) }
    val scale = tensor.scale?.toFloat() ?: 1f
    for (value in values) {
        val whole = round(value / scale).toDouble() + tensor.zeroPoint
        when (tensor.dtype) {
            "int64" -> buffer.putLong(whole.toLong())
            "int32" -> buffer.putInt(whole.toInt())
            "int16" -> buffer.putShort(whole.toInt().coerceIn(-32768, 32767).toShort())
            "int8" -> buffer.put(whole.toInt().coerceIn(-128, 127).toByte())
            "uint8" -> buffer.put(whole.toInt().coerceIn(0, 255).toByte())
            "bool" -> buffer.put(if (whole == 0.0) 0.toByte() else 1.toByte())
        }
    }
    return buffer
}

private fun decode(buffer: ByteBuffer, tensor: LitepickModel.Tensor): FloatArray {
    val count = buffer.capacity() / tensor.width
    if (tensor.dtype == "float32") return FloatArray(count).also { buffer.asFloatBuffer().get(it) }
    return FloatArray(count) {
        val quantized = when (tensor.dtype) {
            "int64" -> buffer.getLong().toDouble()
            "int32" -> buffer.getInt().toDouble()
            "int16" -> buffer.getShort().toDouble()
            "int8" -> buffer.get().toDouble()
            else -> (buffer.get().toInt() and 0xFF).toDouble()
        }
        ((quantized - tensor.zeroPoint) * (tensor.scale ?: 1.0)).toFloat()
    }
}
