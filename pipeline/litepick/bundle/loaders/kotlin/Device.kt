// The phone

import android.content.Context
import android.content.Intent
import android.content.IntentFilter
import android.os.BatteryManager
import android.os.Build
import android.os.Debug
import android.os.PowerManager
import org.json.JSONArray
import org.json.JSONObject

private const val HOT_BATTERY_CELSIUS = 40.0

/** Tells what kind of phone this is, and whether its timings can be trusted at the moment. It needs no permission. */
class LitepickPhone(private val context: Context) {
    private val power = context.getSystemService(Context.POWER_SERVICE) as? PowerManager

    /** One of `nominal`, `fair`, `serious` and `critical`, or null before API 29. */
    val thermalState: String?
        get() = when (if (Build.VERSION.SDK_INT >= 29) power?.currentThermalStatus else null) {
            null -> null
            PowerManager.THERMAL_STATUS_NONE -> "nominal"
            PowerManager.THERMAL_STATUS_LIGHT -> "fair"
            PowerManager.THERMAL_STATUS_MODERATE, PowerManager.THERMAL_STATUS_SEVERE -> "serious"
            else -> "critical"
        }

    val batteryCelsius: Double?
        get() = context.registerReceiver(null, IntentFilter(Intent.ACTION_BATTERY_CHANGED))
            ?.getIntExtra(BatteryManager.EXTRA_TEMPERATURE, 0)?.takeIf { it != 0 }?.div(10.0)

    /** The battery's temperature counts too, because many phones always report the thermal state `nominal`. */
    val isHot: Boolean
        get() = thermalState in setOf("serious", "critical") || (batteryCelsius ?: 0.0) >= HOT_BATTERY_CELSIUS

    val isSavingPower: Boolean get() = power?.isPowerSaveMode == true

    val isEmulator: Boolean get() = Build.HARDWARE in setOf("goldfish", "ranchu", "cutf_cvm", "vbox86")

    /** The memory that the whole process uses, as its proportional set size. */
    val memoryMb: Double get() = Debug.getPss() / 1024.0

    /** Describes the kind of phone. Nothing in the description identifies an individual phone. */
    fun describe(): JSONObject = JSONObject()
        .put("platform", "android")
        .put("manufacturer", Build.MANUFACTURER?.trim())
        .put("model", Build.MODEL?.trim())
        .put("soc_model", socModel()?.takeUnless { it == Build.UNKNOWN })
        .put("api_level", Build.VERSION.SDK_INT)
        .put("os_version", Build.VERSION.RELEASE)
        .put("emulator", isEmulator)
}

private fun socModel(): String? = if (Build.VERSION.SDK_INT >= 31) Build.SOC_MODEL.trim() else null

/** Tests one entry of a device class's `match` or of a step's `requires`. An unknown condition never holds. */
private fun holds(condition: String, wanted: Any?): Boolean {
    val names = if (wanted is JSONArray) wanted.items() else listOfNotNull(wanted)
    fun lists(actual: String?) = names.any { it.toString().equals(actual?.trim(), ignoreCase = true) }
    return when (condition) {
        "min_api" -> wanted is Int && Build.VERSION.SDK_INT >= wanted
        "max_api" -> wanted is Int && Build.VERSION.SDK_INT <= wanted
        "soc_model" -> lists(socModel())
        "manufacturer" -> lists(Build.MANUFACTURER)
        "model" -> lists(Build.MODEL)
        "native_api" -> wanted == false
        // No API tells the NPU runtime's version, but the runtime itself refuses a file that is too new for it.
        "npu_runtime" -> true
        else -> false
    }
}
