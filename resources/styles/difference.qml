<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.44.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1"
                    classificationMin="-$limit" classificationMax="$limit">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" classificationMode="1" clip="0"
                         minimumValue="-$limit" maximumValue="$limit" labelPrecision="2">
          <item value="-$limit" label="-$limit m" color="#2166ac" alpha="255"/>
          <item value="-$half" label="-$half m" color="#92c5de" alpha="255"/>
          <item value="0" label="0" color="#f7f7f7" alpha="255"/>
          <item value="$half" label="+$half m" color="#f4a582" alpha="255"/>
          <item value="$limit" label="+$limit m" color="#b2182b" alpha="255"/>
          <rampLegendSettings useContinuousLegend="1" suffix=" m"/>
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>
</qgis>
