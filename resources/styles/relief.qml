<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<!-- From low (0) to high (1); the plugin stretches it over each surface's heights. -->
<qgis version="3.40.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" classificationMin="0" classificationMax="1">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" minimumValue="0" maximumValue="1" labelPrecision="1">
          <item value="0" color="#4f9d8a" alpha="255"/>
          <item value="0.2" color="#8fc47e" alpha="255"/>
          <item value="0.45" color="#f3e79b" alpha="255"/>
          <item value="0.7" color="#eaa867" alpha="255"/>
          <item value="0.9" color="#c9705a" alpha="255"/>
          <item value="1" color="#f5e6e0" alpha="255"/>
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>
</qgis>
